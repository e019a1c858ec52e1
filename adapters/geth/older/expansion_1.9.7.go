//go:build before1.10.18

package main

// A tracer sees memory as the instruction has already expanded it.
const expandsBeforeCapture = true
