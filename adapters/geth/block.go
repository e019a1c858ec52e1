package main

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
)

type environment struct {
	parent    uint64
	header    *types.Header
	ancestors []common.Hash
	body      *types.Body
	bare      bool
}

// openBlock takes transactions one by one on one StateDB, through the calls that Geth's miner makes.
type openBlock struct {
	environment
	config   *params.ChainConfig
	chain    *ancestry
	state    *state.StateDB
	options  vm.Config
	evm      *vm.EVM
	gas      core.GasPool
	receipts types.Receipts
	logs     []*types.Log
	accesses accessList
}

func newBlock(config *params.ChainConfig, parent *state.StateDB, env environment) *openBlock {
	chain := &ancestry{config: config, child: env.header.Number.Uint64(), hashes: env.ancestors}
	env.header.ParentHash = chain.hash(chain.child - 1)
	block := &openBlock{environment: env, config: config, chain: chain, state: parent, gas: newGasPool(env.header.GasLimit), accesses: newAccessList()}
	block.evm = block.newEVM()
	if !env.bare {
		block.storeBeaconRoot()
		block.storeParentHash()
	}
	return block
}

// release hands the EVM's buffers back, in the releases that pool them.
func (b *openBlock) release() {
	if pooled, isPooled := any(b.evm).(interface{ Release() }); isPooled {
		pooled.Release()
	}
}

func (b *openBlock) transact(request *fields) (message, error) {
	var tx sealedTx
	if err := request.take(&tx.envelope, &tx.sender); err != nil {
		return nil, err
	}
	snapshot, gas := b.state.Snapshot(), b.gas
	applied, err := b.apply(tx)
	if err != nil {
		b.state.RevertToSnapshot(snapshot)
		b.gas = gas
		return message{"rejected", err.Error()}, nil
	}
	receipt := result[*types.Receipt](applied)
	b.receipts = append(b.receipts, receipt)
	b.logs = append(b.logs, receipt.Logs...)
	b.recordAccesses(applied)
	return message{"included", receipt.Status == types.ReceiptStatusSuccessful, receipt.GasUsed}, nil
}

func (b *openBlock) apply(sealed sealedTx) (results, error) {
	tx, err := sealed.open(b.config, b.header)
	if err != nil {
		return nil, err
	}
	if b.hasTooManyBlobs(tx) {
		return nil, errors.New("more blobs than a block can hold")
	}
	b.announce(tx)
	used := cumulativeGas(b.receipts)
	applied := call(core.ApplyTransaction, b.evm, &b.gas, b.state, b.header, tx, &used, b.config, &b.header.Coinbase, b.options, b.chain, context.Background())
	return applied, result[error](applied)
}

// accessIndex is where EIP-7928 files what happens next.
func (b *openBlock) accessIndex() uint32 {
	return uint32(len(b.receipts) + 1)
}

// withdrawals are nil in a release that knows none.
func (b *openBlock) withdrawals() any {
	return field(b.body, "Withdrawals")
}

func (b *openBlock) finish() ([][]byte, error) {
	if b.bare {
		return nil, nil
	}
	requests, err := b.collectRequests()
	if err == nil {
		call(b.chain.Engine().Finalize, b.chain, b.header, b.state, b.body, b.body.Transactions, b.body.Uncles, b.withdrawals(), b.accessIndex(), b.accesses)
	}
	return requests, err
}

func (b *openBlock) valid(root common.Hash, requests [][]byte) message {
	logs, _ := rlp.EncodeToBytes(b.logs) // Logs always encode.
	return message{"valid", root, receiptsRoot(b.receipts), b.gasUsed(), crypto.Keccak256Hash(logs), bloom(b.receipts), requests, b.accessListHash()}
}
