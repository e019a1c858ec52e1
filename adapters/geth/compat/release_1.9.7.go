//go:build before1.14.12

// Gives the version of Geth.

package compat

import "github.com/ethereum/go-ethereum/params"

func Release() string {
	return params.Version
}
