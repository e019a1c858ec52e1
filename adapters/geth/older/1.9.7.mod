// Geth 1.9.7 has no go.mod, and a module's archive leaves out vendor/. These stand in for it.
module dissent/adapters/geth

go 1.25.0

require (
	github.com/allegro/bigcache v1.2.1-0.20190218064605-e24eb225f156
	github.com/aristanetworks/goarista v0.0.0-20170210015632-ea17b1a17847
	github.com/btcsuite/btcd v0.0.0-20171128150713-2e60448ffcc6
	github.com/deckarep/golang-set v0.0.0-20180603214616-504e848d77ea
	github.com/edsrzf/mmap-go v0.0.0-20160512033002-935e0e8a636c
	github.com/elastic/gosigar v0.8.1-0.20180330100440-37f05ff46ffa
	github.com/ethereum/go-ethereum v1.9.7
	github.com/go-stack/stack v1.8.0
	github.com/golang/snappy v0.0.1
	github.com/gorilla/websocket v1.4.1-0.20190629185528-ae1634f6a989
	github.com/hashicorp/golang-lru v0.0.0-20160813221303-0a025b7e63ad
	github.com/mattn/go-runewidth v0.0.4
	github.com/olekukonko/tablewriter v0.0.2-0.20190409134802-7e037d187b0c
	github.com/prometheus/tsdb v0.6.2-0.20190402121629-4f204dcbc150
	github.com/rs/cors v0.0.0-20160617231935-a62a804a8a00
	github.com/rs/xhandler v0.0.0-20160618193221-ed27b6fd6521
	github.com/steakknife/bloomfilter v0.0.0-20180922174646-6819c0d2a570
	github.com/steakknife/hamming v0.0.0-20180906055917-c99c65617cd3
	github.com/syndtr/goleveldb v1.0.1-0.20190923125748-758128399b1d
	golang.org/x/crypto v0.0.0-20190308221718-c2843e01d9a2
	golang.org/x/sys v0.0.0-20190712062909-fae7ac547cb7
)
