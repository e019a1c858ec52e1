package main

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
)

type activation struct {
	Fork string
	At   uint64
}

type account struct {
	Address common.Address
	Nonce   uint64
	Balance *big.Int
	Code    []byte
	Storage []slot
}

type slot struct {
	Key, Value *big.Int
}

func decodeGenesis(request *fields) (*core.Genesis, error) {
	var (
		chainID  big.Int
		forks    []activation
		header   types.Header
		accounts []account
	)
	if err := request.take(&chainID, &forks, &header, &accounts); err != nil {
		return nil, err
	}
	config, err := chainConfig(&chainID, forks)
	alloc := make(types.GenesisAlloc, len(accounts))
	for _, a := range accounts {
		storage := make(map[common.Hash]common.Hash, len(a.Storage))
		for _, s := range a.Storage {
			storage[common.BigToHash(s.Key)] = common.BigToHash(s.Value)
		}
		alloc[a.Address] = types.Account{Nonce: a.Nonce, Balance: a.Balance, Code: a.Code, Storage: storage}
	}
	return &core.Genesis{
		Config:        config,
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
	}, err
}

func chainConfig(chainID *big.Int, forks []activation) (*params.ChainConfig, error) {
	zero := new(big.Int)
	config := &params.ChainConfig{
		ChainID:                chainID,
		HomesteadBlock:         zero,
		EIP150Block:            zero,
		EIP155Block:            zero,
		EIP158Block:            zero,
		ByzantiumBlock:         zero,
		ConstantinopleBlock:    zero,
		PetersburgBlock:        zero,
		BlobScheduleConfig:     params.DefaultBlobSchedule,
		DepositContractAddress: params.MainnetChainConfig.DepositContractAddress,
	}
	for _, fork := range forks {
		number := new(big.Int).SetUint64(fork.At)
		switch fork.Fork {
		case "Istanbul":
			config.IstanbulBlock = number
		case "Berlin":
			config.BerlinBlock = number
		case "London":
			config.LondonBlock = number
		case "Paris":
			config.MergeNetsplitBlock, config.TerminalTotalDifficulty = number, zero
		case "Shanghai":
			config.ShanghaiTime = &fork.At
		case "Cancun":
			config.CancunTime = &fork.At
		case "Prague":
			config.PragueTime = &fork.At
		case "Osaka":
			config.OsakaTime = &fork.At
		default:
			return nil, fmt.Errorf("unknown fork %q", fork.Fork)
		}
	}
	return config, nil
}
