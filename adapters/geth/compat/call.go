// Package compat holds version shims for Geth's libraries.
//
// Geth keeps its functions' names for years, but adds, drops and reorders their parameters in most
// releases. This file bridges that by reflection, so that a file for each range of releases is needed
// only where a name or a behavior changed.
package compat

import (
	"fmt"
	"os"
	"reflect"

	"github.com/ethereum/go-ethereum/rlp"
)

// Unspecified, as the last candidate, is the zero value of one parameter that no other fits.
type Unspecified struct{}

type Results []reflect.Value

// Call gives each of the function's parameters the first unused candidate that fits its type.
// Candidates of one type must therefore be in the function's order.
func Call(function any, candidates ...any) Results {
	callee := reflect.ValueOf(function)
	arguments := make([]reflect.Value, callee.Type().NumIn())
	for i := range arguments {
		arguments[i] = takeCandidate(candidates, callee.Type().In(i))
		if !arguments[i].IsValid() {
			unsupported("it has no value for parameter %d of %T", i+1, function)
		}
	}
	return callee.Call(arguments)
}

func takeCandidate(candidates []any, wanted reflect.Type) reflect.Value {
	for i, candidate := range candidates {
		if candidate != nil && reflect.TypeOf(candidate).AssignableTo(wanted) {
			candidates[i] = nil
			return reflect.ValueOf(candidate)
		}
		if _, isUnspecified := candidate.(Unspecified); isUnspecified {
			candidates[i] = nil
			return reflect.Zero(wanted)
		}
	}
	return reflect.Value{}
}

// Result is the first result of a type, or that type's zero value.
func Result[T any](from Results) (found T) {
	for _, value := range from {
		if found, fits := value.Interface().(T); fits {
			return found
		}
	}
	return found
}

// ResultAndError is a result together with the call's error.
func ResultAndError[T any](from Results) (T, error) {
	return Result[T](from), Result[error](from)
}

// Field reads a field of the struct behind a pointer. It is nil if this release has no such field.
func Field(owner any, name string) any {
	if value := reflect.ValueOf(owner).Elem().FieldByName(name); value.IsValid() {
		return value.Interface()
	}
	return nil
}

// SetField reports whether this release has the field.
func SetField(owner any, name string, value any) bool {
	target := reflect.ValueOf(owner).Elem().FieldByName(name)
	if target.IsValid() {
		target.Set(reflect.ValueOf(value).Convert(target.Type()))
	}
	return target.IsValid()
}

// DecodeField decodes RLP into a field, if this release has it.
func DecodeField(owner any, name string, encoded []byte) error {
	if target := reflect.ValueOf(owner).Elem().FieldByName(name); target.IsValid() {
		return rlp.DecodeBytes(encoded, target.Addr().Interface())
	}
	return nil
}

// unsupported does not panic, since a panic would be reported as Geth's.
func unsupported(format string, details ...any) {
	fmt.Fprintf(os.Stderr, "the adapter does not fit Geth %s: %s; use a release that clients/geth.toml covers\n", Release(), fmt.Sprintf(format, details...))
	os.Exit(1)
}
