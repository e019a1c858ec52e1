//go:build !before1.10.1 && before1.10.2

// CaptureState, with the parameters of these releases.

package tracer

import "github.com/ethereum/go-ethereum/core/vm"

func (c *legacyTracer) CaptureState(_ *vm.EVM, pc uint64, opcode vm.OpCode, gas, _ uint64, memory *vm.Memory, stack *vm.Stack, returned []byte, contract *vm.Contract, depth int, err error) error {
	c.capture(evmState{depth: depth, pc: pc, gas: gas, opcode: opcode, memory: memory.Data(), returned: returned}, stack, contract, err)
	return nil
}
