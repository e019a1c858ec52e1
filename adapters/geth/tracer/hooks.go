//go:build !before1.14.0

// Attaches a trace to the EVM.

package tracer

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/vm"
)

// VMConfig makes an EVM report to this trace.
func (t *Trace) VMConfig(*state.StateDB) vm.Config {
	return vm.Config{Tracer: &tracing.Hooks{OnOpcode: t.onOpcode, OnEnter: t.onEnter}}
}

func (t *Trace) onOpcode(pc uint64, opcode byte, gas, _ uint64, scope tracing.OpContext, returned []byte, depth int, _ error) {
	stack := scope.StackData()
	fromTop := func(i int) []byte { return stack[len(stack)-1-i].Bytes() }
	t.record(evmState{depth, pc, gas, vm.OpCode(opcode), scope.MemoryData(), returned, len(stack)}, fromTop)
}

func (t *Trace) onEnter(depth int, kind byte, _, to common.Address, _ []byte, _ uint64, _ *big.Int) {
	if opcode := vm.OpCode(kind); depth > 0 && (opcode == vm.CREATE || opcode == vm.CREATE2) {
		t.Creations = append(t.Creations, to)
	}
}
