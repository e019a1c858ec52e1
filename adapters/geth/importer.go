//go:build !before1.16.0

package main

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
)

// importer is a chain at import depth: a real BlockChain, fed as engine_newPayload feeds it.
type importer struct {
	chain *core.BlockChain
}

func newImporter(start *genesis) (*importer, common.Hash, error) {
	// The caches would take longer to allocate than a case takes to run.
	options := &core.BlockChainConfig{StateScheme: rawdb.HashScheme, ArchiveMode: true, TxLookupLimit: -1}
	setField(options, "SlowBlockThreshold", -1)
	chain, err := core.NewBlockChain(rawdb.NewMemoryDatabase(), specification(start), newEngine(), options)
	if err != nil {
		return nil, common.Hash{}, err
	}
	return &importer{chain}, chain.Genesis().Root(), nil
}

func specification(start *genesis) *core.Genesis {
	alloc := make(types.GenesisAlloc, len(start.accounts))
	for _, a := range start.accounts {
		storage := make(map[common.Hash]common.Hash, len(a.Storage))
		for _, s := range a.Storage {
			storage[common.BytesToHash(s.Key)] = common.BytesToHash(s.Value)
		}
		alloc[a.Address] = types.Account{Nonce: a.Nonce, Balance: new(big.Int).SetBytes(a.Balance), Code: a.Code, Storage: storage}
	}
	header := &start.header
	specified := &core.Genesis{
		Config:        start.config,
		Alloc:         alloc,
		Nonce:         header.Nonce.Uint64(),
		Timestamp:     header.Time,
		ParentHash:    header.ParentHash,
		ExtraData:     header.Extra,
		GasLimit:      header.GasLimit,
		GasUsed:       header.GasUsed,
		Difficulty:    header.Difficulty,
		Mixhash:       header.MixDigest,
		Coinbase:      header.Coinbase,
		BaseFee:       header.BaseFee,
		BlobGasUsed:   header.BlobGasUsed,
		ExcessBlobGas: header.ExcessBlobGas,
	}
	setField(specified, "SlotNumber", field(header, "SlotNumber"))
	return specified
}

func (i *importer) stop() {
	i.chain.Stop()
}

func (i *importer) importBlock(request *fields) (message, error) {
	var raw []byte
	if err := request.take(&raw); err != nil {
		return nil, err
	}
	block := new(types.Block)
	if err := i.insert(raw, block); err != nil {
		return message{"invalid", err.Error()}, nil
	}
	header := block.Header()
	stored, err := outcome[*state.StateDB](call(i.chain.StateAt, header, header.Root, header.Number, header.Time))
	if err != nil {
		return nil, err
	}
	rules := rulesAt(i.chain.Config(), header)
	root := result[common.Hash](call(stored.IntermediateRoot, rules, rules.IsEIP158))
	receipts := i.chain.GetReceiptsByHash(block.Hash())
	gasUsed := cumulativeGas(receipts)
	// From Amsterdam on, a block's gas is not the sum of its receipts'. Geth has checked the header's.
	if field(&rules, "IsAmsterdam") == true {
		gasUsed = i.chain.GetHeaderByHash(block.Hash()).GasUsed
	}
	return message{"valid", root, receiptsRoot(receipts), gasUsed, common.Hash{}, types.Bloom{}, [][]byte{}}, nil
}

func (i *importer) insert(raw []byte, block *types.Block) error {
	if err := rlp.DecodeBytes(raw, block); err != nil {
		return err
	}
	if !i.chain.HasBlock(block.ParentHash(), block.NumberU64()-1) {
		return consensus.ErrUnknownAncestor
	}
	makeWitness := false
	return result[error](call(i.chain.InsertBlockWithoutSetHead, context.Background(), block, makeWitness))
}
