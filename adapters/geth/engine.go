//go:build !before1.10.22

package main

import (
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
)

func newEngine() consensus.Engine {
	return beacon.New(ethash.NewFaker())
}
