//go:build before1.10.18

// Whether memory is expanded before a tracer sees it.

package tracer

// A tracer sees memory as the instruction has already expanded it.
const expandsBeforeCapture = true
