// Package execute runs a block one transaction at a time.
package execute

import (
	"context"
	"errors"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"

	"dissent/adapters/geth/compat"
	"dissent/adapters/geth/tracer"
)

// Environment holds the fields of an open request.
type Environment struct {
	Parent    uint64
	Header    *types.Header
	Ancestors []common.Hash
	Body      *types.Body
	Bare      bool
}

// OpenBlock takes transactions one by one on one StateDB, through the calls that Geth's miner makes.
type OpenBlock struct {
	Environment
	config   *params.ChainConfig
	chain    *ancestorChain
	State    *state.StateDB
	options  vm.Config
	evm      *vm.EVM
	gas      core.GasPool
	Receipts types.Receipts
	Logs     []*types.Log
	accesses accessList
}

// Open makes a block's opening system calls, unless it is bare.
func Open(config *params.ChainConfig, parent *state.StateDB, env Environment) *OpenBlock {
	chain := &ancestorChain{config: config, child: env.Header.Number.Uint64(), hashes: env.Ancestors}
	env.Header.ParentHash = chain.hash(chain.child - 1)
	block := &OpenBlock{Environment: env, config: config, chain: chain, State: parent, gas: newGasPool(env.Header.GasLimit), accesses: newAccessList()}
	block.evm = block.newEVM()
	if !env.Bare {
		block.storeBeaconRoot()
		block.storeParentHash()
	}
	return block
}

// Release hands the EVM's buffers back, in the releases that pool them.
func (b *OpenBlock) Release() {
	if pooled, isPooled := any(b.evm).(interface{ Release() }); isPooled {
		pooled.Release()
	}
}

// Transact includes a transaction, or rejects it and leaves the block as it was.
func (b *OpenBlock) Transact(tx SealedTx) (*types.Receipt, error) {
	snapshot, gas := b.State.Snapshot(), b.gas
	applied, err := b.apply(tx)
	if err != nil {
		b.State.RevertToSnapshot(snapshot)
		b.gas = gas
		return nil, err
	}
	receipt := compat.Result[*types.Receipt](applied)
	b.Receipts = append(b.Receipts, receipt)
	b.Logs = append(b.Logs, receipt.Logs...)
	b.recordAccesses(applied)
	return receipt, nil
}

// Trace runs a transaction on a copy of the block's state. A rejected one has an empty trace.
func (b *OpenBlock) Trace(tx SealedTx, detailed bool) tracer.Trace {
	trace := tracer.Trace{Detailed: detailed}
	scratch := *b
	scratch.State = b.State.Copy()
	scratch.options = trace.VMConfig(scratch.State)
	scratch.evm = scratch.newEVM()
	defer scratch.Release()
	applied, err := scratch.apply(tx)
	if err != nil {
		return tracer.Trace{}
	}
	receipt := compat.Result[*types.Receipt](applied)
	trace.Logs = receipt.Logs
	if created := receipt.ContractAddress; created != (common.Address{}) {
		trace.Creations = slices.Insert(trace.Creations, 0, created)
	}
	return trace
}

func (b *OpenBlock) apply(sealed SealedTx) (compat.Results, error) {
	tx, err := sealed.withSender(b.config, b.Header)
	if err != nil {
		return nil, err
	}
	if b.hasTooManyBlobs(tx) {
		return nil, errors.New("more blobs than a block can hold")
	}
	compat.SetTxContext(b.State, tx, len(b.Receipts), b.accessIndex())
	used := compat.CumulativeGas(b.Receipts)
	applied := compat.Call(core.ApplyTransaction, b.evm, &b.gas, b.State, b.Header, tx, &used, b.config, &b.Header.Coinbase, b.options, b.chain, context.Background())
	return applied, compat.Result[error](applied)
}

// accessIndex is where EIP-7928 records what happens next.
func (b *OpenBlock) accessIndex() uint32 {
	return uint32(len(b.Receipts) + 1)
}

// withdrawals are nil in a release that knows none.
func (b *OpenBlock) withdrawals() any {
	return compat.Field(b.Body, "Withdrawals")
}

// Finish makes the closing system calls, pays rewards and withdrawals, and gives the requests.
func (b *OpenBlock) Finish() ([][]byte, error) {
	if b.Bare {
		return nil, nil
	}
	requests, err := b.collectRequests()
	if err == nil {
		compat.Call(b.chain.Engine().Finalize, b.chain, b.Header, b.State, b.Body, b.Body.Transactions, b.Body.Uncles, b.withdrawals(), b.accessIndex(), b.accesses)
	}
	return requests, err
}
