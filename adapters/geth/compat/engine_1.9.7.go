//go:build before1.10.22

// Makes a consensus engine that checks no proof of work.

package compat

import (
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/consensus/ethash"
)

func NewEngine() consensus.Engine {
	return ethash.NewFaker()
}
