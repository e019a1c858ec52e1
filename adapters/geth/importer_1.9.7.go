//go:build before1.16.0

// The requests at import depth.

package main

import (
	"errors"

	"github.com/ethereum/go-ethereum/common"
)

var errNoImport = errors.New("the adapter has import depth only from Geth 1.16.0 on")

type importer struct{}

func newImporter(*genesis) (*importer, common.Hash, error)    { return nil, common.Hash{}, errNoImport }
func (*importer) importBlock(*requestReader) (message, error) { return nil, errNoImport }
func (*importer) stop()                                       {}
