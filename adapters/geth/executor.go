package main

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/triedb"
	"github.com/ethereum/go-ethereum/triedb/hashdb"
	"github.com/holiman/uint256"
)

// executor is a chain at execute depth: a state database, and the root of each numbered state.
type executor struct {
	config   *params.ChainConfig
	database state.Database
	roots    []common.Hash
	block    *openBlock
}

func newExecutor(genesis *core.Genesis) (*executor, error) {
	// A dump needs the preimages.
	tries := triedb.NewDatabase(rawdb.NewMemoryDatabase(), &triedb.Config{Preimages: true, HashDB: hashdb.Defaults})
	database := state.NewDatabase(tries, nil)
	pre, err := state.New(types.EmptyRootHash, database)
	if err != nil {
		return nil, err
	}
	for address, account := range genesis.Alloc {
		pre.SetNonce(address, account.Nonce, tracing.NonceChangeGenesis)
		pre.SetBalance(address, uint256.MustFromBig(account.Balance), tracing.BalanceIncreaseGenesisBalance)
		pre.SetCode(address, account.Code, tracing.CodeChangeGenesis)
		for key, value := range account.Storage {
			pre.SetState(address, key, value)
		}
	}
	// With no rules, empty accounts stay, as they do in a genesis.
	root, err := pre.Commit(params.Rules{}, 0)
	return &executor{config: genesis.Config, database: database, roots: []common.Hash{root}}, err
}

func (e *executor) state(index uint64) (*state.StateDB, error) {
	if index >= uint64(len(e.roots)) {
		return nil, fmt.Errorf("there is no state %d", index)
	}
	return state.New(e.roots[index], e.database)
}

func (e *executor) open(request *fields) (message, error) {
	var env environment
	err := request.take(&env.parent, &env.header, &env.ancestors, &env.ommers, &env.withdrawals, &env.bare)
	if err != nil {
		return nil, err
	}
	parent, err := e.state(env.parent)
	if err != nil {
		return nil, err
	}
	e.block = newBlock(e.config, parent, env)
	return message{"opened"}, nil
}

func (e *executor) close() (message, error) {
	block := e.block
	e.block = nil
	defer block.evm.Release()
	requests, err := block.finish()
	if err != nil {
		e.roots = append(e.roots, e.roots[block.parent])
		return message{"invalid", err.Error()}, nil
	}
	root, err := block.state.Commit(block.evm.GetRules(), block.header.Number.Uint64())
	e.roots = append(e.roots, root)
	return block.results(root, requests), err
}

func (e *executor) dump(request *fields) (message, error) {
	var index uint64
	if err := request.take(&index); err != nil {
		return nil, err
	}
	dumped, err := e.state(index)
	if err != nil {
		return nil, err
	}
	accounts := []account{}
	for hex, a := range dumped.RawDump(nil).Accounts {
		address := common.HexToAddress(hex)
		entry := account{Address: address, Nonce: a.Nonce, Balance: dumped.GetBalance(address).ToBig(), Code: a.Code}
		for key, value := range a.Storage {
			entry.Storage = append(entry.Storage, slot{key.Big(), new(big.Int).SetBytes(common.FromHex(value))})
		}
		accounts = append(accounts, entry)
	}
	return message{"dump", accounts}, nil
}
