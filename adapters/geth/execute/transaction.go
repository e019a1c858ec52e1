// Decodes a transaction whose sender is given.

package execute

import (
	"encoding"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"

	"dissent/adapters/geth/compat"
)

// SealedTx is an EIP-2718 envelope with a false signature, and the sender that it stands for.
type SealedTx struct {
	Envelope []byte
	Sender   common.Address
}

// withSender decodes the transaction and fills its sender cache, so that Geth never reads the false signature.
func (s SealedTx) withSender(config *params.ChainConfig, header *types.Header) (*types.Transaction, error) {
	tx, err := s.decode()
	if err != nil {
		return nil, err
	}
	signer := compat.Result[types.Signer](compat.Call(types.MakeSigner, config, header.Number, header.Time))
	_, err = types.Sender(knownSender{signer, s.Sender}, tx)
	return tx, err
}

func (s SealedTx) decode() (*types.Transaction, error) {
	tx := new(types.Transaction)
	if typed, knowsEnvelopes := any(tx).(encoding.BinaryUnmarshaler); knowsEnvelopes {
		return tx, typed.UnmarshalBinary(s.Envelope)
	}
	return tx, rlp.DecodeBytes(s.Envelope, tx)
}

// knownSender skips recovery, but still lets the fork's signer refuse the transaction's type.
type knownSender struct {
	types.Signer
	sender common.Address
}

func (s knownSender) Sender(tx *types.Transaction) (common.Address, error) {
	_, _, _, err := s.SignatureValues(tx, make([]byte, crypto.SignatureLength))
	return s.sender, err
}
