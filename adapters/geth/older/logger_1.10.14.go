//go:build !before1.10.14 && before1.14.0

package main

import "github.com/ethereum/go-ethereum/eth/tracers/logger"

type stockLogger = logger.StructLogger
