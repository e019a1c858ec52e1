//go:build !before1.15.0 && before1.17.4

// Makes Prague's system calls.

package execute

import (
	"github.com/ethereum/go-ethereum/core"

	"dissent/adapters/geth/compat"
)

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
	// These report a failed call only from 1.15.9 on.
	if err := compat.Result[error](compat.Call(core.ProcessWithdrawalQueue, &requests, b.evm)); err != nil {
		return nil, err
	}
	err = compat.Result[error](compat.Call(core.ProcessConsolidationQueue, &requests, b.evm))
	return requests, err
}
