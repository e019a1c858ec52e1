//go:build !before1.10.18 && before1.14.0

// Whether memory is expanded before a tracer sees it.

package tracer

const expandsBeforeCapture = false
