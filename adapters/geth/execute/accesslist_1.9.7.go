//go:build before1.17.4

// Builds the block access list.

package execute

import (
	"github.com/ethereum/go-ethereum/common"

	"dissent/adapters/geth/compat"
)

// These releases build no block access list.
type accessList struct{}

func newAccessList() accessList                  { return accessList{} }
func (*OpenBlock) recordAccesses(compat.Results) {}
func (*OpenBlock) AccessListHash() common.Hash   { return common.Hash{} }
