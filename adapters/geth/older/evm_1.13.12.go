//go:build !before1.13.12 && before1.15.0

package main

import (
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"
)

// newEVM makes the EVM for the system call. ApplyTransaction makes its own.
func (b *openBlock) newEVM() *vm.EVM {
	blockContext := core.NewEVMBlockContext(b.header, b.chain, &b.header.Coinbase)
	return vm.NewEVM(blockContext, vm.TxContext{}, b.state, b.config, b.options)
}

func (b *openBlock) storeBeaconRoot() {
	if root := b.header.ParentBeaconRoot; root != nil {
		core.ProcessBeaconBlockRoot(*root, b.evm, b.state)
	}
}

func (b *openBlock) hasTooManyBlobs(tx *types.Transaction) bool {
	return tx.BlobGas() > params.MaxBlobGasPerBlock
}
