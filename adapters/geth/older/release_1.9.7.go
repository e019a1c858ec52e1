//go:build before1.14.12

package main

import "github.com/ethereum/go-ethereum/params"

func release() string {
	return params.Version
}
