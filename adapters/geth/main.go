// The Geth adapter drives go-ethereum's libraries through dissent's adapter protocol, on standard
// input and output. docs/adapters.md specifies the protocol.
//
// It builds against every release from 1.9.7 on. A file that does not fit them all has version shims
// beside it, each named after the first release that it fits, such as gas_1.9.7.go. The build tag
// beforeX.Y.Z chooses between them, and setup.go sets it for the releases before X.Y.Z.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/ethereum/go-ethereum/rlp"

	"dissent/adapters/geth/compat"
)

const protocolVersion uint64 = 1

// A case leaves almost no live heap, so by default the collector would run after every few.
const heapGrowthPercent = 800

// A message is a kind followed by its fields.
type message []any

func main() {
	debug.SetGCPercent(heapGrowthPercent)
	run := serve
	if len(os.Args) > 1 && os.Args[1] == "loop" {
		run = benchmark
	}
	if err := run(bufio.NewReader(os.Stdin), os.Stdout); err != nil && !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(input io.Reader, output io.Writer) error {
	if err := writeFrame(output, message{protocolVersion, compat.Release()}); err != nil {
		return err
	}
	client := new(client)
	for {
		var batch [][]rlp.RawValue
		if err := readFrame(input, &batch); err != nil {
			return err
		}
		if err := writeFrame(output, client.handleBatch(batch)); err != nil {
			return err
		}
	}
}

func readFrame(input io.Reader, into any) error {
	var length uint32
	if err := binary.Read(input, binary.BigEndian, &length); err != nil {
		return err
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(input, frame); err != nil {
		return err
	}
	return rlp.DecodeBytes(frame, into)
}

func writeFrame(output io.Writer, content any) error {
	frame, err := rlp.EncodeToBytes(content)
	if err != nil {
		return err
	}
	_, err = output.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
