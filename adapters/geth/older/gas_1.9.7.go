//go:build before1.17.2

package main

import "github.com/ethereum/go-ethereum/core"

func newGasPool(limit uint64) core.GasPool {
	return core.GasPool(limit)
}

func (b *openBlock) gasUsed() uint64 {
	return cumulativeGas(b.receipts)
}
