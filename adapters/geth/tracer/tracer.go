// Package tracer records the steps of a transaction, and the addresses that it tries to create at.
package tracer

import (
	"hash/crc32"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

const (
	maxSteps      = 100_000
	stackItems    = 7
	checksumBytes = 4096
)

type Step struct {
	Depth, PC  uint64
	Opcode     uint8
	Gas        uint64
	MemorySize uint64
	Stack      [][]byte
	Checksums  []uint32
}

type Trace struct {
	Detailed  bool
	Steps     []Step
	Creations []common.Address
	Logs      []*types.Log
}

// evmState is the EVM before an instruction runs.
type evmState struct {
	depth            int
	pc, gas          uint64
	opcode           vm.OpCode
	memory, returned []byte
	stackSize        int
}

// record reads the stack through fromTop, which gives an item as a big-endian integer.
func (t *Trace) record(m evmState, fromTop func(int) []byte) {
	if len(t.Steps) == maxSteps {
		return
	}
	next := Step{Depth: uint64(m.depth), PC: m.pc, Opcode: uint8(m.opcode), Gas: m.gas, MemorySize: uint64(len(m.memory))}
	if t.Detailed {
		next.Stack = make([][]byte, min(m.stackSize, stackItems))
		for i := range next.Stack {
			next.Stack[i] = fromTop(i)
		}
		next.Checksums = []uint32{checksum(m.memory), checksum(m.returned)}
	}
	t.Steps = append(t.Steps, next)
}

func checksum(data []byte) uint32 {
	return crc32.ChecksumIEEE(data[:min(len(data), checksumBytes)])
}
