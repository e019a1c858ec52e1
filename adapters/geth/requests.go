//go:build !before1.17.4

package main

import (
	"context"

	"github.com/ethereum/go-ethereum/core"
)

func (b *openBlock) storeParentHash() {
	if b.config.IsPrague(b.header.Number, b.header.Time) {
		core.ProcessParentBlockHash(b.header.ParentHash, b.evm, b.accesses)
	}
}

func (b *openBlock) collectRequests() ([][]byte, error) {
	ended := call(core.PostExecution, context.Background(), b.config, b.header.Number, b.header.Time, b.logs, b.withdrawals(), b.evm, b.accessIndex())
	b.recordAccesses(ended)
	return outcome[[][]byte](ended)
}
