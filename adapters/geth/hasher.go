//go:build !before1.9.23

package main

import "github.com/ethereum/go-ethereum/trie"

func newListHasher() *trie.StackTrie {
	return trie.NewStackTrie(nil)
}
