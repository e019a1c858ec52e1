//go:build !before1.13.12 && before1.15.0

// Makes a block's EVM, and applies Cancun's block rules.

package execute

import (
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"
)

// newEVM makes the EVM for the system call. ApplyTransaction makes its own.
func (b *OpenBlock) newEVM() *vm.EVM {
	blockContext := core.NewEVMBlockContext(b.Header, b.chain, &b.Header.Coinbase)
	return vm.NewEVM(blockContext, vm.TxContext{}, b.State, b.config, b.options)
}

func (b *OpenBlock) storeBeaconRoot() {
	if root := b.Header.ParentBeaconRoot; root != nil {
		core.ProcessBeaconBlockRoot(*root, b.evm, b.State)
	}
}

func (b *OpenBlock) hasTooManyBlobs(tx *types.Transaction) bool {
	return tx.BlobGas() > params.MaxBlobGasPerBlock
}
