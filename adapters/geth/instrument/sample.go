// Picks the mutants of one build.

package main

import (
	"math/rand/v2"
	"regexp"
	"slices"
)

// Each package, its share of the mutants, and its files that run a block. The rest serve sync, proofs,
// tracing, JSON and other tries.
var groups = []struct {
	name  string
	share int
	files *regexp.Regexp
}{
	{"core/vm", 7, regexp.MustCompile(`^core/vm/`)},
	{"core/state", 4, regexp.MustCompile(`^core/state/(access_list|database(_code|_mpt)?|journal|reader|state_object|statedb|stateupdate|transient_storage|trie_prefetcher)\.go`)},
	{"trie", 3, regexp.MustCompile(`^trie/(committer|encoding|hasher|list_hasher|node|node_enc|secure_trie|stacktrie|tracer|trie)\.go`)},
	{"core", 3, regexp.MustCompile(`^core/(block_validator|digest_pipeline|evm|gaspool|jumpdest|state_processor|state_transition)\.go`)},
	{"core/types", 2, regexp.MustCompile(`^core/types/(block|bloom9|deposit|hashing|receipt|state_account|transaction|transaction_signing|tx_\w+|withdrawal|gen_\w+_rlp)\.go`)},
	{"consensus", 1, regexp.MustCompile(`^consensus/(beacon/|misc/(gaslimit|eip))`)},
}

// sample gives fewer than the count only if there are no more. A larger count keeps a smaller one's mutants.
func sample(files []*sourceFile, count int, seed uint64) (picked []mutant) {
	if count == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(seed, 0))
	waiting := make([][]mutant, len(groups))
	for i, group := range groups {
		for _, file := range files {
			if group.files.MatchString(file.path) {
				waiting[i] = append(waiting[i], mutantsOf(file)...)
			}
		}
		random.Shuffle(len(waiting[i]), func(a, b int) { waiting[i][a], waiting[i][b] = waiting[i][b], waiting[i][a] })
	}
	for len(picked) < count && slices.ContainsFunc(waiting, func(rest []mutant) bool { return len(rest) > 0 }) {
		for i, group := range groups {
			taken := min(group.share, len(waiting[i]), count-len(picked))
			for _, next := range waiting[i][:taken] {
				next.Package = group.name
				picked = append(picked, next)
			}
			waiting[i] = waiting[i][taken:]
		}
	}
	return picked
}
