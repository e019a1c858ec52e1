//go:build !before1.14.12

// Gives the version of Geth.

package compat

import (
	"fmt"

	"github.com/ethereum/go-ethereum/version"
)

func Release() string {
	return fmt.Sprintf("%d.%d.%d", version.Major, version.Minor, version.Patch)
}
