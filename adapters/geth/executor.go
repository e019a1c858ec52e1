package main

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
)

// executor is a chain at execute depth: a state database, and the root of each numbered state.
type executor struct {
	config   *params.ChainConfig
	database state.Database
	roots    []common.Hash
	block    *openBlock
}

func newExecutor(start *genesis) (*executor, error) {
	e := &executor{config: start.config, database: newDatabase()}
	pre, err := e.stateAt(types.EmptyRootHash)
	if err != nil {
		return nil, err
	}
	for _, a := range start.accounts {
		call(pre.SetNonce, a.Address, a.Nonce, unspecified{})
		call(pre.SetBalance, a.Address, amount(pre.GetBalance, a.Balance), unspecified{})
		call(pre.SetCode, a.Address, a.Code, unspecified{})
		for _, s := range a.Storage {
			pre.SetState(a.Address, common.BytesToHash(s.Key), common.BytesToHash(s.Value))
		}
	}
	// With no rules, empty accounts stay, as they do in a genesis.
	root, err := commit(pre, params.Rules{}, 0)
	e.roots = append(e.roots, root)
	return e, err
}

// amount makes a number of the type that the getter returns, which was big.Int before uint256.Int.
func amount[N any, P interface {
	*N
	SetBytes([]byte) P
}](_ func(common.Address) P, bigEndian []byte) P {
	return P(new(N)).SetBytes(bigEndian)
}

func commit(changed *state.StateDB, rules params.Rules, number uint64) (common.Hash, error) {
	deleteEmpty, noStorageWiping := rules.IsEIP158, field(&rules, "IsCancun")
	return outcome[common.Hash](call(changed.Commit, rules, number, deleteEmpty, noStorageWiping))
}

func rulesAt(config *params.ChainConfig, header *types.Header) params.Rules {
	merged := header.Difficulty.Sign() == 0
	return result[params.Rules](call(config.Rules, header.Number, merged, header.Time))
}

func (e *executor) stateAt(root common.Hash) (*state.StateDB, error) {
	noSnapshots := unspecified{}
	return outcome[*state.StateDB](call(state.New, root, e.database, noSnapshots))
}

func (e *executor) state(index uint64) (*state.StateDB, error) {
	if index >= uint64(len(e.roots)) {
		return nil, fmt.Errorf("there is no state %d", index)
	}
	return e.stateAt(e.roots[index])
}

func (e *executor) open(request *fields) (message, error) {
	env := environment{body: new(types.Body)}
	var withdrawals rlp.RawValue
	err := request.take(&env.parent, &env.header, &env.ancestors, &env.body.Uncles, &withdrawals, &env.bare)
	if err == nil {
		err = decodeField(env.body, "Withdrawals", withdrawals)
	}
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
	defer block.release()
	var root common.Hash
	requests, err := block.finish()
	if err == nil {
		// The node too gives up on a block whose state it will not commit.
		root, err = commit(block.state, rulesAt(e.config, block.header), block.header.Number.Uint64())
	}
	if err != nil {
		e.roots = append(e.roots, e.roots[block.parent])
		return message{"invalid", err.Error()}, nil
	}
	e.roots = append(e.roots, root)
	return block.valid(root, requests), nil
}
