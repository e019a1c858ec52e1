package main

import (
	"hash/crc32"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/holiman/uint256"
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
	Stack      []uint256.Int
	Checksums  [2]uint32
}

type trace struct {
	steps     []step
	creations []common.Address
}

// rehearse traces a transaction on a copy of the block's state.
func (b *openBlock) rehearse(request *fields) (message, error) {
	var tx sealedTx
	if err := request.take(&tx.envelope, &tx.sender); err != nil {
		return nil, err
	}
	traced, scratch := new(trace), b.state.Copy()
	hooks := &tracing.Hooks{OnOpcode: traced.onOpcode, OnEnter: traced.onEnter}
	evm := vm.NewEVM(b.evm.Context, scratch, b.chain.config, vm.Config{Tracer: hooks})
	defer evm.Release()
	if _, err := b.apply(tx, evm, scratch, b.gas.Snapshot()); err != nil {
		traced = new(trace)
	}
	return message{"trace", traced.steps, traced.creations}, nil
}

func (t *trace) onOpcode(pc uint64, opcode byte, gas, _ uint64, scope tracing.OpContext, returned []byte, depth int, _ error) {
	if len(t.steps) == maxSteps {
		return
	}
	stack := scope.StackData()
	top := make([]uint256.Int, min(len(stack), stackItems))
	for i := range top {
		top[i] = stack[len(stack)-1-i]
	}
	memory := scope.MemoryData()
	checksums := [2]uint32{checksum(memory), checksum(returned)}
	t.steps = append(t.steps, step{uint64(depth), pc, opcode, gas, uint64(len(memory)), top, checksums})
}

func checksum(data []byte) uint32 {
	return crc32.ChecksumIEEE(data[:min(len(data), checkedBytes)])
}

func (t *trace) onEnter(_ int, kind byte, _, to common.Address, _ []byte, _ uint64, _ *big.Int) {
	if opcode := vm.OpCode(kind); opcode == vm.CREATE || opcode == vm.CREATE2 {
		t.creations = append(t.creations, to)
	}
}
