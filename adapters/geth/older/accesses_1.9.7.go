//go:build before1.17.4

package main

import "github.com/ethereum/go-ethereum/common"

// These releases build no block access list.
type accessList struct{}

func newAccessList() accessList                { return accessList{} }
func (*openBlock) recordAccesses(results)      {}
func (*openBlock) accessListHash() common.Hash { return common.Hash{} }
