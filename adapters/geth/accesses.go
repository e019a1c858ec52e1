//go:build !before1.17.4

package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types/bal"
)

// accessList is the block access list of EIP-7928.
type accessList = *bal.ConstructionBlockAccessList

func newAccessList() accessList {
	return bal.NewConstructionBlockAccessList()
}

func (b *openBlock) recordAccesses(from results) {
	b.accesses.Merge(result[accessList](from))
}

func (b *openBlock) accessListHash() common.Hash {
	if b.bare || !b.config.IsAmsterdam(b.header.Number, b.header.Time) {
		return common.Hash{}
	}
	return b.accesses.ToEncodingObj().Hash()
}
