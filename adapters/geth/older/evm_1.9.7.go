//go:build before1.13.12

package main

import (
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

// These releases end before Cancun, and ApplyTransaction makes its own EVM.

func (*openBlock) newEVM() *vm.EVM                         { return nil }
func (*openBlock) storeBeaconRoot()                        {}
func (*openBlock) hasTooManyBlobs(*types.Transaction) bool { return false }
