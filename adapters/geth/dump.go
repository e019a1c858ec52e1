// Lists the accounts of a state.

package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"

	"dissent/adapters/geth/compat"
)

// dump takes only the keys from Geth's own dump, whose values have changed their form many times.
func (e *executor) dump(request *requestReader) (message, error) {
	var index uint64
	if err := request.read(&index); err != nil {
		return nil, err
	}
	dumped, err := e.state(index)
	if err != nil {
		return nil, err
	}
	accounts := []account{}
	excludeNothing := []any{false, false, false, compat.Unspecified{}}
	for key, listed := range compat.Result[state.Dump](compat.Call(dumped.RawDump, excludeNothing...)).Accounts {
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
