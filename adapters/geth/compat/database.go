//go:build !before1.14.9

// Makes the in-memory state database.

package compat

import (
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/triedb"
	"github.com/ethereum/go-ethereum/triedb/hashdb"
)

// NewDatabase keeps preimages, which a dump needs.
func NewDatabase() state.Database {
	tries := triedb.NewDatabase(rawdb.NewMemoryDatabase(), &triedb.Config{Preimages: true, HashDB: hashdb.Defaults})
	return state.NewDatabase(tries, nil)
}
