//go:build !before1.15.0

package main

import (
	"github.com/ethereum/go-ethereum/consensus/misc/eip4844"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

// newEVM makes the one EVM that runs all of a block's system calls and transactions.
func (b *openBlock) newEVM() *vm.EVM {
	blockContext := core.NewEVMBlockContext(b.header, b.chain, &b.header.Coinbase)
	if b.config.TerminalTotalDifficulty == nil {
		blockContext.Random = nil
	}
	return vm.NewEVM(blockContext, b.state, b.config, b.options)
}

func (b *openBlock) storeBeaconRoot() {
	if root := b.header.ParentBeaconRoot; root != nil {
		call(core.ProcessBeaconBlockRoot, *root, b.evm, b.accesses)
	}
}

// Before Osaka, Geth leaves this to block validation, so its state test runner checks it too.
func (b *openBlock) hasTooManyBlobs(tx *types.Transaction) bool {
	return len(tx.BlobHashes()) > eip4844.MaxBlobsPerBlock(b.config, b.header.Time)
}
