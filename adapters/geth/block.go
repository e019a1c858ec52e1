package main

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/consensus/misc/eip4844"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
)

type environment struct {
	parent      uint64
	header      *types.Header
	ancestors   []common.Hash
	ommers      []*types.Header
	withdrawals types.Withdrawals
	bare        bool
}

// openBlock takes transactions one by one, through the calls that Geth's miner makes.
type openBlock struct {
	environment
	chain    headerless
	state    *state.StateDB
	evm      *vm.EVM
	gas      *core.GasPool
	receipts types.Receipts
	logs     []*types.Log
}

// headerless is a chain with rules and no headers: ancestors' hashes come with the environment.
type headerless struct {
	consensus.ChainHeaderReader
	config *params.ChainConfig
}

func (c headerless) Config() *params.ChainConfig { return c.config }
func (c headerless) Engine() consensus.Engine    { return beacon.New(ethash.NewFaker()) }

func newBlock(config *params.ChainConfig, parent *state.StateDB, env environment) *openBlock {
	header := env.header
	block := &openBlock{environment: env, chain: headerless{config: config}, state: parent, gas: core.NewGasPool(header.GasLimit)}
	blockContext := core.NewEVMBlockContext(header, block.chain, &header.Coinbase)
	blockContext.GetHash = block.ancestor
	if config.TerminalTotalDifficulty == nil {
		blockContext.Random = nil
	}
	block.evm = vm.NewEVM(blockContext, parent, config, vm.Config{})
	if env.bare {
		return block
	}
	if header.ParentBeaconRoot != nil {
		core.ProcessBeaconBlockRoot(*header.ParentBeaconRoot, block.evm, nil)
	}
	if config.IsPrague(header.Number, header.Time) {
		core.ProcessParentBlockHash(header.ParentHash, block.evm, nil)
	}
	return block
}

func (b *openBlock) ancestor(number uint64) common.Hash {
	if distance := b.header.Number.Uint64() - 1 - number; distance < uint64(len(b.ancestors)) {
		return b.ancestors[distance]
	}
	return common.Hash{}
}

func (b *openBlock) transact(request *fields) (message, error) {
	var tx sealedTx
	if err := request.take(&tx.envelope, &tx.sender); err != nil {
		return nil, err
	}
	snapshot, gas := b.state.Snapshot(), b.gas.Snapshot()
	receipt, err := b.apply(tx, b.evm, b.state, b.gas)
	if err != nil {
		b.state.RevertToSnapshot(snapshot)
		b.gas.Set(gas)
		return message{"rejected", err.Error()}, nil
	}
	b.receipts = append(b.receipts, receipt)
	b.logs = append(b.logs, receipt.Logs...)
	return message{"included", receipt.Status == types.ReceiptStatusSuccessful, receipt.GasUsed}, nil
}

type sealedTx struct {
	envelope []byte
	sender   common.Address
}

func (b *openBlock) apply(sealed sealedTx, evm *vm.EVM, on *state.StateDB, gas *core.GasPool) (*types.Receipt, error) {
	tx, config, header := new(types.Transaction), b.chain.config, b.header
	if err := tx.UnmarshalBinary(sealed.envelope); err != nil {
		return nil, err
	}
	// Before Osaka, Geth leaves this to block validation, so its state test runner checks it too.
	if len(tx.BlobHashes()) > eip4844.MaxBlobsPerBlock(config, header.Time) {
		return nil, errors.New("more blobs than a block can hold")
	}
	signer := knownSender{types.MakeSigner(config, header.Number, header.Time), sealed.sender}
	msg, err := core.TransactionToMessage(tx, signer, header.BaseFee)
	if err != nil {
		return nil, err
	}
	on.SetTxContext(tx.Hash(), len(b.receipts), uint32(len(b.receipts)+1))
	receipt, _, err := core.ApplyTransactionWithEVM(context.Background(), msg, gas, on, header.Number, common.Hash{}, header.Time, tx, evm)
	return receipt, err
}

// knownSender skips recovery, but still lets the fork's signer refuse the transaction's type.
type knownSender struct {
	types.Signer
	sender common.Address
}

func (s knownSender) Sender(tx *types.Transaction) (common.Address, error) {
	_, _, _, err := s.SignatureValues(tx, make([]byte, crypto.SignatureLength))
	return s.sender, err
}

func (b *openBlock) finish() ([][]byte, error) {
	if b.bare {
		return nil, nil
	}
	requests, _, err := core.PostExecution(context.Background(), b.chain.config, b.header.Number, b.header.Time, b.logs, b.withdrawals, b.evm, uint32(len(b.receipts)+1))
	if err == nil {
		b.chain.Engine().Finalize(b.chain, b.header, b.state, &types.Body{Uncles: b.ommers, Withdrawals: b.withdrawals})
	}
	return requests, err
}

func (b *openBlock) results(root common.Hash, requests [][]byte) message {
	logs, _ := rlp.EncodeToBytes(b.logs) // Logs always encode.
	return message{"valid", root, receiptsRoot(b.receipts), b.gas.Used(), crypto.Keccak256Hash(logs), types.MergeBloom(b.receipts), requests}
}

func receiptsRoot(receipts types.Receipts) common.Hash {
	return types.DeriveSha(receipts, trie.NewStackTrie(nil))
}
