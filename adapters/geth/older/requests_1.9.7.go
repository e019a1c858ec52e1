//go:build before1.15.9

package main

// These releases end before Prague.

func (*openBlock) storeParentHash()                   {}
func (*openBlock) collectRequests() ([][]byte, error) { return nil, nil }
