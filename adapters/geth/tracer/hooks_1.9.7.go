//go:build before1.14.0

// Attaches a trace to the EVM.

package tracer

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"

	"dissent/adapters/geth/compat"
)

// legacyTracer is the tracer of releases without hooks. The capture shims give it each release's
// CaptureState, and it leaves the other events to Geth's own logger.
type legacyTracer struct {
	structLogger
	trace *Trace
	state *state.StateDB
	// The size of each open frame's memory after its last instruction, outermost first.
	memorySizes []int
}

func (t *Trace) VMConfig(statedb *state.StateDB) vm.Config {
	options := vm.Config{Tracer: &legacyTracer{trace: t, state: statedb}}
	compat.SetField(&options, "Debug", true)
	return options
}

func (c *legacyTracer) capture(m evmState, stack *vm.Stack, contract *vm.Contract, err error) {
	fromTop := func(i int) []byte { return stack.Back(i).Bytes() }
	if err == nil {
		c.recordCreation(m, stack, contract.Address())
	}
	if expandsBeforeCapture {
		m.memory = c.beforeExpansion(m)
	}
	m.stackSize = len(stack.Data())
	c.trace.record(m, fromTop)
}

func (c *legacyTracer) beforeExpansion(m evmState) []byte {
	if m.depth > len(c.memorySizes) {
		c.memorySizes = append(c.memorySizes, 0)
	}
	c.memorySizes = c.memorySizes[:m.depth]
	before := m.memory[:c.memorySizes[m.depth-1]]
	c.memorySizes[m.depth-1] = len(m.memory)
	return before
}

// recordCreation works the address out, since these releases tell a tracer of few creations or none.
func (c *legacyTracer) recordCreation(m evmState, stack *vm.Stack, creator common.Address) {
	switch m.opcode {
	case vm.CREATE:
		c.trace.Creations = append(c.trace.Creations, crypto.CreateAddress(creator, c.state.GetNonce(creator)))
	case vm.CREATE2:
		code := make([]byte, stack.Back(2).Uint64())
		copy(code, m.memory[min(stack.Back(1).Uint64(), uint64(len(m.memory))):])
		salt := common.BytesToHash(stack.Back(3).Bytes())
		c.trace.Creations = append(c.trace.Creations, crypto.CreateAddress2(creator, salt, crypto.Keccak256(code)))
	}
}
