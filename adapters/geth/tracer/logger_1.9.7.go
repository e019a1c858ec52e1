//go:build before1.10.14

// Where Geth's own logger is.

package tracer

import "github.com/ethereum/go-ethereum/core/vm"

type structLogger = vm.StructLogger
