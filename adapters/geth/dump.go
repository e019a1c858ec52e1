package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
)

// dump takes only the keys from Geth's own dump, whose values have changed their form many times.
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
	excludeNothing := []any{false, false, false, unspecified{}}
	for key, listed := range result[state.Dump](call(dumped.RawDump, excludeNothing...)).Accounts {
		address := dumpedAddress(key)
		entry := account{Address: address, Nonce: listed.Nonce, Balance: dumped.GetBalance(address).Bytes(), Code: dumped.GetCode(address)}
		for key := range listed.Storage {
			entry.Storage = append(entry.Storage, slot{key.Big().Bytes(), dumped.GetState(address, key).Big().Bytes()})
		}
		accounts = append(accounts, entry)
	}
	return message{"dump", accounts}, nil
}

func dumpedAddress(key any) common.Address {
	if hex, isText := key.(string); isText {
		return common.HexToAddress(hex)
	}
	return key.(common.Address)
}
