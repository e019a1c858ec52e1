// `adapter loop` times Geth alone, as a baseline for the protocol's cost.

package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
)

// benchmark reads every batch first, runs them once to warm up, and prints the seconds that they
// then take, with no pipe and no replies to encode.
func benchmark(input io.Reader, output io.Writer) error {
	var batches [][][]rlp.RawValue
	for {
		var batch [][]rlp.RawValue
		if err := readFrame(input, &batch); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		batches = append(batches, batch)
	}
	client := new(client)
	var started time.Time
	for pass := 0; pass < 2; pass++ {
		started = time.Now()
		for _, batch := range batches {
			if replies := client.handleBatch(batch); len(replies) != len(batch) {
				return fmt.Errorf("a case did not run: %v", replies)
			}
		}
	}
	_, err := fmt.Fprintln(output, time.Since(started).Seconds())
	return err
}
