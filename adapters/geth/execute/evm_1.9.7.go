//go:build before1.13.12

// Makes a block's EVM, and applies Cancun's block rules.

package execute

import (
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

// These releases end before Cancun, and ApplyTransaction makes its own EVM.

func (*OpenBlock) newEVM() *vm.EVM                         { return nil }
func (*OpenBlock) storeBeaconRoot()                        {}
func (*OpenBlock) hasTooManyBlobs(*types.Transaction) bool { return false }
