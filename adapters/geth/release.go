//go:build !before1.14.12

package main

import (
	"fmt"

	"github.com/ethereum/go-ethereum/version"
)

func release() string {
	return fmt.Sprintf("%d.%d.%d", version.Major, version.Minor, version.Patch)
}
