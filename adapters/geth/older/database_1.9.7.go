//go:build before1.9.25

package main

import (
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
)

func newDatabase() state.Database {
	return state.NewDatabase(rawdb.NewMemoryDatabase())
}
