//go:build !before1.10.14 && before1.14.0

// Where Geth's own logger is.

package tracer

import "github.com/ethereum/go-ethereum/eth/tracers/logger"

type structLogger = logger.StructLogger
