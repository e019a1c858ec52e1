//go:build !before1.15.0

// Gives each fork its blob parameters.

package main

import "github.com/ethereum/go-ethereum/params"

// They are the same on both networks, but a release that is made for a testnet has them only there.
func setBlobSchedule(config *params.ChainConfig) {
	config.BlobScheduleConfig = params.SepoliaChainConfig.BlobScheduleConfig
}
