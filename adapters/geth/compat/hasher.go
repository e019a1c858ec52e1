//go:build !before1.9.23

// Makes the trie that hashes a list of receipts.

package compat

import "github.com/ethereum/go-ethereum/trie"

func newListHasher() *trie.StackTrie {
	return trie.NewStackTrie(nil)
}
