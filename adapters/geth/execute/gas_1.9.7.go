//go:build before1.17.2

// Counts a block's gas.

package execute

import (
	"github.com/ethereum/go-ethereum/core"

	"dissent/adapters/geth/compat"
)

func newGasPool(limit uint64) core.GasPool {
	return core.GasPool(limit)
}

func (b *OpenBlock) GasUsed() uint64 {
	return compat.CumulativeGas(b.Receipts)
}
