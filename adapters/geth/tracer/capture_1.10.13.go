//go:build !before1.10.13 && before1.14.0

// CaptureState, with the parameters of these releases.

package tracer

import "github.com/ethereum/go-ethereum/core/vm"

func (c *legacyTracer) CaptureState(pc uint64, opcode vm.OpCode, gas, _ uint64, scope *vm.ScopeContext, returned []byte, depth int, err error) {
	c.capture(evmState{depth: depth, pc: pc, gas: gas, opcode: opcode, memory: scope.Memory.Data(), returned: returned}, scope.Stack, scope.Contract, err)
}
