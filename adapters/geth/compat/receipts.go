// Derives a header's fields from its receipts.

package compat

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

func ReceiptsRoot(receipts types.Receipts) common.Hash {
	return Result[common.Hash](Call(types.DeriveSha, receipts, newListHasher()))
}

func CumulativeGas(receipts types.Receipts) uint64 {
	if len(receipts) == 0 {
		return 0
	}
	return receipts[len(receipts)-1].CumulativeGasUsed
}

func Bloom(receipts types.Receipts) (merged types.Bloom) {
	for _, receipt := range receipts {
		for i := range merged {
			merged[i] |= receipt.Bloom[i]
		}
	}
	return merged
}
