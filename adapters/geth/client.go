// Dispatches each request of the adapter protocol.

package main

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"

	"dissent/adapters/geth/probe"
)

// errOwnState is Geth's fault and not the adapter's, so it is reported as a crash.
var errOwnState = errors.New("Geth fails on a state of its own making")

func ownState[T any](value T, err error) (T, error) {
	if err != nil {
		err = fmt.Errorf("%w: %w", errOwnState, err)
	}
	return value, err
}

// client turns requests into calls. At most one of its chains is loaded.
type client struct {
	executor *executor
	importer *importer
}

// handleBatch does not recover from a panic: the process dies with Geth's own stack trace.
func (c *client) handleBatch(batch [][]rlp.RawValue) []message {
	replies := make([]message, len(batch))
	for i, request := range batch {
		reply, err := c.handle(&requestReader{rest: request})
		if errors.Is(err, errOwnState) {
			return []message{{"panic", err.Error()}}
		} else if err != nil {
			return []message{{"error", err.Error()}}
		}
		replies[i] = reply
	}
	return replies
}

func (c *client) handle(request *requestReader) (message, error) {
	var kind string
	if err := request.read(&kind); err != nil {
		return nil, err
	}
	switch {
	case kind == "load":
		return c.load(request)
	case kind == "coverage":
		counters, comparisons := probe.Drain()
		return message{"coverage", counters, comparisons}, nil
	case kind == "import" && c.importer != nil:
		return c.importer.importBlock(request)
	case kind == "open" && c.executor != nil:
		return c.executor.open(request)
	case kind == "dump" && c.executor != nil:
		return c.executor.dump(request)
	case c.executor == nil || c.executor.block == nil:
		return nil, fmt.Errorf("%q came before its chain was loaded or its block was opened", kind)
	case kind == "nonce":
		var address common.Address
		err := request.read(&address)
		state := c.executor.block.State
		return message{"nonce", state.GetNonce(address), state.GetBalance(address).Bytes()}, err
	case kind == "transact":
		return c.executor.transact(request)
	case kind == "rehearse":
		return c.executor.traceTransaction(request)
	case kind == "close":
		return c.executor.close()
	}
	return nil, fmt.Errorf("unknown request %q", kind)
}

func (c *client) load(request *requestReader) (message, error) {
	if c.importer != nil {
		c.importer.stop()
	}
	*c = client{}
	var depth string
	if err := request.read(&depth); err != nil {
		return nil, err
	}
	gen, err := decodeGenesis(request)
	if err != nil {
		return nil, err
	}
	if depth == "import" {
		var root common.Hash
		c.importer, root, err = newImporter(gen)
		return message{"loaded", root}, err
	}
	if c.executor, err = newExecutor(gen); err != nil {
		return nil, err
	}
	return message{"loaded", c.executor.roots[0]}, nil
}

// requestReader reads a request from the front. Fields past those that it knows are ignored.
type requestReader struct {
	rest []rlp.RawValue
}

func (r *requestReader) read(targets ...any) error {
	if len(r.rest) < len(targets) {
		return errors.New("a request lacks a field")
	}
	for i, target := range targets {
		if err := rlp.DecodeBytes(r.rest[i], target); err != nil {
			return err
		}
	}
	r.rest = r.rest[len(targets):]
	return nil
}
