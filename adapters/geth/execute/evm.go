//go:build !before1.15.0

// Makes a block's EVM, and applies Cancun's block rules.

package execute

import (
	"github.com/ethereum/go-ethereum/consensus/misc/eip4844"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"

	"dissent/adapters/geth/compat"
)

// newEVM makes the one EVM that runs all of a block's system calls and transactions.
func (b *OpenBlock) newEVM() *vm.EVM {
	blockContext := core.NewEVMBlockContext(b.Header, b.chain, &b.Header.Coinbase)
	if b.config.TerminalTotalDifficulty == nil {
		blockContext.Random = nil
	}
	return vm.NewEVM(blockContext, b.State, b.config, b.options)
}

func (b *OpenBlock) storeBeaconRoot() {
	if root := b.Header.ParentBeaconRoot; root != nil {
		compat.Call(core.ProcessBeaconBlockRoot, *root, b.evm, b.accesses)
	}
}

// Before Osaka, Geth leaves this to block validation, so its state test runner checks it too.
func (b *OpenBlock) hasTooManyBlobs(tx *types.Transaction) bool {
	return len(tx.BlobHashes()) > eip4844.MaxBlobsPerBlock(b.config, b.Header.Time)
}
