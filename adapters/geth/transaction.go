package main

import (
	"encoding"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
)

type sealedTx struct {
	envelope []byte
	sender   common.Address
}

// open decodes the transaction and fills its sender cache, so that Geth never reads the false signature.
func (s sealedTx) open(config *params.ChainConfig, header *types.Header) (*types.Transaction, error) {
	tx, err := s.decode()
	if err != nil {
		return nil, err
	}
	signer := result[types.Signer](call(types.MakeSigner, config, header.Number, header.Time))
	_, err = types.Sender(knownSender{signer, s.sender}, tx)
	return tx, err
}

func (s sealedTx) decode() (*types.Transaction, error) {
	tx := new(types.Transaction)
	if typed, knowsEnvelopes := any(tx).(encoding.BinaryUnmarshaler); knowsEnvelopes {
		return tx, typed.UnmarshalBinary(s.envelope)
	}
	return tx, rlp.DecodeBytes(s.envelope, tx)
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
