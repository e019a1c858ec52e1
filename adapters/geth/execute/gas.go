//go:build !before1.17.2

// Counts a block's gas.

package execute

import "github.com/ethereum/go-ethereum/core"

func newGasPool(limit uint64) core.GasPool {
	return *core.NewGasPool(limit)
}

func (b *OpenBlock) GasUsed() uint64 {
	return b.gas.Used()
}
