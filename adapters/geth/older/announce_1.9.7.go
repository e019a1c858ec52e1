//go:build before1.11.0

package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

func (b *openBlock) announce(tx *types.Transaction) {
	blockHash := common.Hash{}
	call(b.state.Prepare, tx.Hash(), blockHash, len(b.receipts))
}
