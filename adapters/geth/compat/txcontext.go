//go:build !before1.11.0

// Tells the state which transaction runs next.

package compat

import (
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
)

// SetTxContext tells the state which transaction its next logs and accesses belong to.
func SetTxContext(statedb *state.StateDB, tx *types.Transaction, index int, accessIndex uint32) {
	Call(statedb.SetTxContext, tx.Hash(), index, accessIndex)
}
