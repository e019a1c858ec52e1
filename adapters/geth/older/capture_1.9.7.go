//go:build before1.9.15

package main

import "github.com/ethereum/go-ethereum/core/vm"

func (c *capturer) CaptureState(evm *vm.EVM, pc uint64, opcode vm.OpCode, gas, _ uint64, memory *vm.Memory, stack *vm.Stack, contract *vm.Contract, depth int, err error) error {
	c.capture(machine{depth: depth, pc: pc, gas: gas, opcode: opcode, memory: memory.Data(), returned: returnData(evm)}, stack, contract, err)
	return nil
}
