//go:build !before1.15.9 && before1.17.4

// Makes Prague's system calls.

package execute

import "github.com/ethereum/go-ethereum/core"

func (b *OpenBlock) storeParentHash() {
	if b.config.IsPrague(b.Header.Number, b.Header.Time) {
		core.ProcessParentBlockHash(b.Header.ParentHash, b.evm)
	}
}

func (b *OpenBlock) collectRequests() (requests [][]byte, err error) {
	if !b.config.IsPrague(b.Header.Number, b.Header.Time) {
		return nil, nil
	}
	if err := core.ParseDepositLogs(&requests, b.Logs, b.config); err != nil {
		return nil, err
	}
	if err := core.ProcessWithdrawalQueue(&requests, b.evm); err != nil {
		return nil, err
	}
	err = core.ProcessConsolidationQueue(&requests, b.evm)
	return requests, err
}
