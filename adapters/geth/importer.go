package main

import (
	"context"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
)

// importer is a chain at import depth: a real BlockChain, fed as engine_newPayload feeds it.
type importer struct {
	chain *core.BlockChain
}

func newImporter(genesis *core.Genesis) (*importer, error) {
	// The caches would take longer to allocate than a case takes to run.
	options := &core.BlockChainConfig{StateScheme: rawdb.HashScheme, ArchiveMode: true, TxLookupLimit: -1, SlowBlockThreshold: -1}
	chain, err := core.NewBlockChain(rawdb.NewMemoryDatabase(), genesis, beacon.New(ethash.NewFaker()), options)
	if err != nil {
		return nil, err
	}
	return &importer{chain}, nil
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
	stored, err := i.chain.StateAt(block.Root(), block.Number(), block.Time())
	if err != nil {
		return nil, err
	}
	receipts, gasUsed := i.chain.GetReceiptsByHash(block.Hash()), uint64(0)
	for _, receipt := range receipts {
		gasUsed = receipt.CumulativeGasUsed
	}
	root := stored.IntermediateRoot(i.chain.Config().Rules(block.Number(), true, block.Time()))
	return message{"valid", root, receiptsRoot(receipts), gasUsed, common.Hash{}, types.Bloom{}, [][]byte{}}, nil
}

func (i *importer) insert(raw []byte, block *types.Block) error {
	if err := rlp.DecodeBytes(raw, block); err != nil {
		return err
	}
	if !i.chain.HasBlock(block.ParentHash(), block.NumberU64()-1) {
		return consensus.ErrUnknownAncestor
	}
	_, err := i.chain.InsertBlockWithoutSetHead(context.Background(), block, false)
	return err
}
