//go:build !before1.17.4

// Makes Prague's system calls.

package execute

import (
	"context"

	"github.com/ethereum/go-ethereum/core"

	"dissent/adapters/geth/compat"
)

func (b *OpenBlock) storeParentHash() {
	if b.config.IsPrague(b.Header.Number, b.Header.Time) {
		core.ProcessParentBlockHash(b.Header.ParentHash, b.evm, b.accesses)
	}
}

func (b *OpenBlock) collectRequests() ([][]byte, error) {
	ended := compat.Call(core.PostExecution, context.Background(), b.config, b.Header.Number, b.Header.Time, b.Logs, b.withdrawals(), b.evm, b.accessIndex())
	b.recordAccesses(ended)
	return compat.ResultAndError[[][]byte](ended)
}
