//go:build !before1.13.13 && before1.14.9

// Makes the in-memory state database.

package compat

import (
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/triedb"
)

func NewDatabase() state.Database {
	return state.NewDatabaseWithConfig(rawdb.NewMemoryDatabase(), &triedb.Config{Preimages: true})
}
