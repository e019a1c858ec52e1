//go:build before1.15.0

// Gives each fork its blob parameters.

package main

import "github.com/ethereum/go-ethereum/params"

// These releases have Cancun's as constants.
func setBlobSchedule(*params.ChainConfig) {}
