// Reads a chain's rules and first state from a load request.

package main

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"dissent/adapters/geth/compat"
)

type genesis struct {
	config   *params.ChainConfig
	header   types.Header
	accounts []account
}

type activation struct {
	Fork string
	At   uint64
}

// An account's balance, slots and values are big-endian integers without leading zeros.
type account struct {
	Address common.Address
	Nonce   uint64
	Balance []byte
	Code    []byte
	Storage []slot
}

type slot struct {
	Key, Value []byte
}

func decodeGenesis(request *requestReader) (gen *genesis, err error) {
	var (
		chainID  big.Int
		forks    []activation
		deposits common.Address
	)
	gen = new(genesis)
	if err := request.read(&chainID, &forks, &gen.header, &gen.accounts, &deposits); err != nil {
		return nil, err
	}
	gen.config, err = chainConfig(&chainID, forks, deposits)
	return gen, err
}

func chainConfig(chainID *big.Int, forks []activation, deposits common.Address) (*params.ChainConfig, error) {
	zero := new(big.Int)
	config := &params.ChainConfig{
		ChainID:             chainID,
		HomesteadBlock:      zero,
		EIP150Block:         zero,
		EIP155Block:         zero,
		EIP158Block:         zero,
		ByzantiumBlock:      zero,
		ConstantinopleBlock: zero,
		PetersburgBlock:     zero,
	}
	setBlobSchedule(config)
	compat.SetField(config, "DepositContractAddress", deposits)
	for _, fork := range forks {
		if !activate(config, fork) {
			return nil, fmt.Errorf("Geth %s has no fork %q", compat.Release(), fork.Fork)
		}
	}
	return config, nil
}

func activate(config *params.ChainConfig, fork activation) bool {
	number, time := new(big.Int).SetUint64(fork.At), &fork.At
	switch fork.Fork {
	case "Istanbul", "Berlin", "London":
		return compat.SetField(config, fork.Fork+"Block", number)
	case "Paris":
		return compat.SetField(config, "MergeNetsplitBlock", number) && compat.SetField(config, "TerminalTotalDifficulty", new(big.Int))
	default:
		return compat.SetField(config, fork.Fork+"Time", time)
	}
}
