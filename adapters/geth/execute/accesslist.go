//go:build !before1.17.4

// Builds the block access list.

package execute

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types/bal"

	"dissent/adapters/geth/compat"
)

// accessList is the block access list of EIP-7928.
type accessList = *bal.ConstructionBlockAccessList

func newAccessList() accessList {
	return bal.NewConstructionBlockAccessList()
}

func (b *OpenBlock) recordAccesses(from compat.Results) {
	b.accesses.Merge(compat.Result[accessList](from))
}

func (b *OpenBlock) AccessListHash() common.Hash {
	if b.Bare || !b.config.IsAmsterdam(b.Header.Number, b.Header.Time) {
		return common.Hash{}
	}
	return b.accesses.ToEncodingObj().Hash()
}
