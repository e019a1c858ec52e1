//go:build before1.9.25

// Makes the in-memory state database.

package compat

import (
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
)

func NewDatabase() state.Database {
	return state.NewDatabase(rawdb.NewMemoryDatabase())
}
