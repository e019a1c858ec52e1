//go:build !before1.15.9 && before1.17.4

package main

import "github.com/ethereum/go-ethereum/core"

func (b *openBlock) storeParentHash() {
	if b.config.IsPrague(b.header.Number, b.header.Time) {
		core.ProcessParentBlockHash(b.header.ParentHash, b.evm)
	}
}

func (b *openBlock) collectRequests() (requests [][]byte, err error) {
	if !b.config.IsPrague(b.header.Number, b.header.Time) {
		return nil, nil
	}
	if err := core.ParseDepositLogs(&requests, b.logs, b.config); err != nil {
		return nil, err
	}
	if err := core.ProcessWithdrawalQueue(&requests, b.evm); err != nil {
		return nil, err
	}
	err = core.ProcessConsolidationQueue(&requests, b.evm)
	return requests, err
}
