//go:build !before1.11.0

package main

import "github.com/ethereum/go-ethereum/core/types"

// announce tells the state which transaction its next logs and accesses belong to.
func (b *openBlock) announce(tx *types.Transaction) {
	call(b.state.SetTxContext, tx.Hash(), len(b.receipts), b.accessIndex())
}
