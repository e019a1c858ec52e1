package main

import (
	"fmt"
	"os"
	"reflect"

	"github.com/ethereum/go-ethereum/rlp"
)

// Geth keeps its functions' names for years, but adds, drops and reorders their parameters in most
// releases. This file bridges that, so that a shim is needed only where a name or a behavior changed.

// unspecified, as the last offer, is the zero value of one parameter that no other offer fits.
type unspecified struct{}

type results []reflect.Value

// call gives each of the function's parameters the first unused offer that fits its type. Offers of
// one type must therefore be in the function's order.
func call(function any, offers ...any) results {
	callee := reflect.ValueOf(function)
	arguments := make([]reflect.Value, callee.Type().NumIn())
	for i := range arguments {
		arguments[i] = takeOffer(offers, callee.Type().In(i))
		if !arguments[i].IsValid() {
			unsupported("it has no value for parameter %d of %T", i+1, function)
		}
	}
	return callee.Call(arguments)
}

func takeOffer(offers []any, wanted reflect.Type) reflect.Value {
	for i, offer := range offers {
		if offer != nil && reflect.TypeOf(offer).AssignableTo(wanted) {
			offers[i] = nil
			return reflect.ValueOf(offer)
		}
		if _, isUnspecified := offer.(unspecified); isUnspecified {
			offers[i] = nil
			return reflect.Zero(wanted)
		}
	}
	return reflect.Value{}
}

// result is the first result of a type, or that type's zero value.
func result[T any](from results) (found T) {
	for _, value := range from {
		if found, fits := value.Interface().(T); fits {
			return found
		}
	}
	return found
}

// outcome is a result together with the call's error.
func outcome[T any](from results) (T, error) {
	return result[T](from), result[error](from)
}

// field reads a field of the struct behind a pointer. It is nil if this release has no such field.
func field(owner any, name string) any {
	if value := reflect.ValueOf(owner).Elem().FieldByName(name); value.IsValid() {
		return value.Interface()
	}
	return nil
}

// setField reports whether this release has the field.
func setField(owner any, name string, value any) bool {
	target := reflect.ValueOf(owner).Elem().FieldByName(name)
	if target.IsValid() {
		target.Set(reflect.ValueOf(value).Convert(target.Type()))
	}
	return target.IsValid()
}

// decodeField decodes RLP into a field, if this release has it.
func decodeField(owner any, name string, encoded []byte) error {
	if target := reflect.ValueOf(owner).Elem().FieldByName(name); target.IsValid() {
		return rlp.DecodeBytes(encoded, target.Addr().Interface())
	}
	return nil
}

// unsupported does not panic, since a panic would be reported as Geth's.
func unsupported(format string, details ...any) {
	fmt.Fprintf(os.Stderr, "the adapter does not fit Geth %s: %s; use a release that clients/geth.toml covers\n", release(), fmt.Sprintf(format, details...))
	os.Exit(1)
}
