//go:build before1.9.17

// Gives the return data of the last call.

package tracer

import (
	"reflect"

	"github.com/ethereum/go-ethereum/core/vm"
)

// returnData reads a private field, since these releases do not show it to a tracer.
func returnData(evm *vm.EVM) []byte {
	return reflect.ValueOf(evm.Interpreter()).Elem().FieldByName("returnData").Bytes()
}
