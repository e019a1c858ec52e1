//go:build before1.10.14

package main

import "github.com/ethereum/go-ethereum/core/vm"

type stockLogger = vm.StructLogger
