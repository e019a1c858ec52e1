//go:build !before1.10.18 && before1.14.0

package main

const expandsBeforeCapture = false
