package main

import (
	"hash/crc32"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

const (
	maxSteps     = 100_000
	stackItems   = 7
	checkedBytes = 4096
)

type step struct {
	Depth, PC  uint64
	Opcode     uint8
	Gas        uint64
	MemorySize uint64
	Stack      [][]byte
	Checksums  []uint32
}

type trace struct {
	detailed  bool
	steps     []step
	creations []common.Address
}

// machine is the EVM before an instruction runs.
type machine struct {
	depth            int
	pc, gas          uint64
	opcode           vm.OpCode
	memory, returned []byte
	stackSize        int
}

// rehearse traces a transaction on a copy of the block's state.
func (b *openBlock) rehearse(request *fields) (message, error) {
	var (
		tx     sealedTx
		traced trace
	)
	if err := request.take(&tx.envelope, &tx.sender, &traced.detailed); err != nil {
		return nil, err
	}
	scratch := *b
	scratch.state = b.state.Copy()
	scratch.options = traced.options(scratch.state)
	scratch.evm = scratch.newEVM()
	defer scratch.release()
	applied, err := scratch.apply(tx)
	if err != nil {
		traced = trace{}
	} else if created := result[*types.Receipt](applied).ContractAddress; created != (common.Address{}) {
		traced.creations = slices.Insert(traced.creations, 0, created)
	}
	return message{"trace", traced.steps, traced.creations}, nil
}

// record reads the stack through fromTop, which gives an item as a big-endian integer.
func (t *trace) record(m machine, fromTop func(int) []byte) {
	if len(t.steps) == maxSteps {
		return
	}
	next := step{Depth: uint64(m.depth), PC: m.pc, Opcode: uint8(m.opcode), Gas: m.gas, MemorySize: uint64(len(m.memory))}
	if t.detailed {
		next.Stack = make([][]byte, min(m.stackSize, stackItems))
		for i := range next.Stack {
			next.Stack[i] = fromTop(i)
		}
		next.Checksums = []uint32{checksum(m.memory), checksum(m.returned)}
	}
	t.steps = append(t.steps, next)
}

func checksum(data []byte) uint32 {
	return crc32.ChecksumIEEE(data[:min(len(data), checkedBytes)])
}
