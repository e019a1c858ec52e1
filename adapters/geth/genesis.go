package main

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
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

func decodeGenesis(request *fields) (start *genesis, err error) {
	var (
		chainID big.Int
		forks   []activation
	)
	start = new(genesis)
	if err := request.take(&chainID, &forks, &start.header, &start.accounts); err != nil {
		return nil, err
	}
	start.config, err = chainConfig(&chainID, forks)
	return start, err
}

func chainConfig(chainID *big.Int, forks []activation) (*params.ChainConfig, error) {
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
	for _, name := range []string{"BlobScheduleConfig", "DepositContractAddress"} {
		setField(config, name, field(params.MainnetChainConfig, name))
	}
	for _, fork := range forks {
		if !activate(config, fork) {
			return nil, fmt.Errorf("Geth %s has no fork %q", release(), fork.Fork)
		}
	}
	return config, nil
}

func activate(config *params.ChainConfig, fork activation) bool {
	number, time := new(big.Int).SetUint64(fork.At), &fork.At
	switch fork.Fork {
	case "Istanbul", "Berlin", "London":
		return setField(config, fork.Fork+"Block", number)
	case "Paris":
		return setField(config, "MergeNetsplitBlock", number) && setField(config, "TerminalTotalDifficulty", new(big.Int))
	case "Amsterdam":
		return setField(config, "BPO1Time", time) && setField(config, "BPO2Time", time) && setField(config, "AmsterdamTime", time)
	default:
		return setField(config, fork.Fork+"Time", time)
	}
}
