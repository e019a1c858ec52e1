package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

func receiptsRoot(receipts types.Receipts) common.Hash {
	return result[common.Hash](call(types.DeriveSha, receipts, newListHasher()))
}

func cumulativeGas(receipts types.Receipts) uint64 {
	if len(receipts) == 0 {
		return 0
	}
	return receipts[len(receipts)-1].CumulativeGasUsed
}

func bloom(receipts types.Receipts) (merged types.Bloom) {
	for _, receipt := range receipts {
		for i := range merged {
			merged[i] |= receipt.Bloom[i]
		}
	}
	return merged
}
