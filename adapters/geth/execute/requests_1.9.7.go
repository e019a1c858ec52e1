//go:build before1.15.0

// Makes Prague's system calls.

package execute

// These releases end before Prague.

func (*OpenBlock) storeParentHash()                   {}
func (*OpenBlock) collectRequests() ([][]byte, error) { return nil, nil }
