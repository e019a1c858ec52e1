// Serves ancestor hashes to BLOCKHASH, with no real chain.

package execute

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"dissent/adapters/geth/compat"
)

// ancestorChain is a chain that knows only its rules, and the hashes that came with a block's environment.
type ancestorChain struct {
	consensus.ChainReader
	config *params.ChainConfig
	child  uint64
	hashes []common.Hash
}

func (a *ancestorChain) Config() *params.ChainConfig { return a.config }
func (a *ancestorChain) Engine() consensus.Engine    { return compat.NewEngine() }

// GetHeader gives as much of a header as BLOCKHASH needs to walk back.
func (a *ancestorChain) GetHeader(_ common.Hash, number uint64) *types.Header {
	if number >= a.child {
		return nil
	}
	return &types.Header{Number: new(big.Int).SetUint64(number), ParentHash: a.hash(number - 1)}
}

func (a *ancestorChain) hash(number uint64) common.Hash {
	if distance := a.child - 1 - number; distance < uint64(len(a.hashes)) {
		return a.hashes[distance]
	}
	return common.Hash{}
}
