//go:build before1.9.23

package main

import "github.com/ethereum/go-ethereum/trie"

func newListHasher() *trie.Trie {
	return new(trie.Trie)
}
