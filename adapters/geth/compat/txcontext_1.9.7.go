//go:build before1.11.0

// Tells the state which transaction runs next.

package compat

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
)

func SetTxContext(statedb *state.StateDB, tx *types.Transaction, index int, _ uint32) {
	blockHash := common.Hash{}
	Call(statedb.Prepare, tx.Hash(), blockHash, index)
}
