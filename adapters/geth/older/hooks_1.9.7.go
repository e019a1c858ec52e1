//go:build before1.14.0

package main

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
)

// capturer is the tracer of releases without hooks. The capture shims give it each release's
// CaptureState, and it leaves the other events to Geth's own logger.
type capturer struct {
	stockLogger
	trace *trace
	state *state.StateDB
	// The size of each open frame's memory after its last instruction, outermost first.
	memorySizes []int
}

func (t *trace) options(on *state.StateDB) vm.Config {
	options := vm.Config{Tracer: &capturer{trace: t, state: on}}
	setField(&options, "Debug", true)
	return options
}

func (c *capturer) capture(m machine, stack *vm.Stack, contract *vm.Contract, err error) {
	fromTop := func(i int) []byte { return stack.Back(i).Bytes() }
	if err == nil {
		c.noteCreation(m, stack, contract.Address())
	}
	if expandsBeforeCapture {
		m.memory = c.beforeExpansion(m)
	}
	m.stackSize = len(stack.Data())
	c.trace.record(m, fromTop)
}

func (c *capturer) beforeExpansion(m machine) []byte {
	if m.depth > len(c.memorySizes) {
		c.memorySizes = append(c.memorySizes, 0)
	}
	c.memorySizes = c.memorySizes[:m.depth]
	before := m.memory[:c.memorySizes[m.depth-1]]
	c.memorySizes[m.depth-1] = len(m.memory)
	return before
}

// noteCreation works the address out, since these releases tell a tracer of few creations or none.
func (c *capturer) noteCreation(m machine, stack *vm.Stack, creator common.Address) {
	switch m.opcode {
	case vm.CREATE:
		c.trace.creations = append(c.trace.creations, crypto.CreateAddress(creator, c.state.GetNonce(creator)))
	case vm.CREATE2:
		code := make([]byte, stack.Back(2).Uint64())
		copy(code, m.memory[min(stack.Back(1).Uint64(), uint64(len(m.memory))):])
		salt := common.BytesToHash(stack.Back(3).Bytes())
		c.trace.creations = append(c.trace.creations, crypto.CreateAddress2(creator, salt, crypto.Keccak256(code)))
	}
}
