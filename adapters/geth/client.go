package main

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"
)

// client turns requests into calls. At most one of its chains is loaded.
type client struct {
	executor *executor
	importer *importer
}

// answerAll does not recover from a panic: the process dies with Geth's own stack trace.
func (c *client) answerAll(batch [][]rlp.RawValue) []message {
	replies := make([]message, len(batch))
	for i, request := range batch {
		reply, err := c.answer(&fields{rest: request})
		if err != nil {
			return []message{{"error", err.Error()}}
		}
		replies[i] = reply
	}
	return replies
}

func (c *client) answer(request *fields) (message, error) {
	var kind string
	if err := request.take(&kind); err != nil {
		return nil, err
	}
	switch {
	case kind == "load":
		return c.load(request)
	case kind == "coverage":
		return message{"coverage", []byte{}}, nil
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
		err := request.take(&address)
		return message{"nonce", c.executor.block.state.GetNonce(address)}, err
	case kind == "transact":
		return c.executor.block.transact(request)
	case kind == "rehearse":
		return c.executor.block.rehearse(request)
	case kind == "close":
		return c.executor.close()
	}
	return nil, fmt.Errorf("unknown request %q", kind)
}

func (c *client) load(request *fields) (message, error) {
	if c.importer != nil {
		c.importer.stop()
	}
	*c = client{}
	var depth string
	if err := request.take(&depth); err != nil {
		return nil, err
	}
	start, err := decodeGenesis(request)
	if err != nil {
		return nil, err
	}
	if depth == "import" {
		var root common.Hash
		c.importer, root, err = newImporter(start)
		return message{"loaded", root}, err
	}
	if c.executor, err = newExecutor(start); err != nil {
		return nil, err
	}
	return message{"loaded", c.executor.roots[0]}, nil
}

// fields reads a request from the front. Fields past those that it knows are ignored.
type fields struct {
	rest []rlp.RawValue
}

func (f *fields) take(targets ...any) error {
	if len(f.rest) < len(targets) {
		return errors.New("a request lacks a field")
	}
	for i, target := range targets {
		if err := rlp.DecodeBytes(f.rest[i], target); err != nil {
			return err
		}
	}
	f.rest = f.rest[len(targets):]
	return nil
}
