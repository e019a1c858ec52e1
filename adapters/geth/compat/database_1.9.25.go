//go:build !before1.9.25 && before1.13.13

// Makes the in-memory state database.

package compat

import (
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/trie"
)

func NewDatabase() state.Database {
	return state.NewDatabaseWithConfig(rawdb.NewMemoryDatabase(), &trie.Config{Preimages: true})
}
