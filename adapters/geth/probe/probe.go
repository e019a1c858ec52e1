// Package probe is what an instrumented Geth calls. ../instrument puts the calls in.
package probe

// Integer is any type whose underlying type is one.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Comparison is a constant, and the last value that Geth compared with it.
type Comparison struct {
	Constant, Value uint64
}

// Goroutines may race on these, which at worst loses a count.
var (
	hits        [counters]uint8
	comparisons [comparisonSites]Comparison
)

// Hit counts a run of a block. From 128 on, the count stays at 128 or more.
func Hit(counter int) {
	hits[counter] = (hits[counter] + 1) | hits[counter]&0x80
}

// Compared notes a value that is about to be compared with a constant.
func Compared[T Integer](site int, constant uint64, value T) T {
	comparisons[site] = Comparison{constant, uint64(value)}
	return value
}

// Drain gives the counters and the comparisons since the last call.
func Drain() ([]byte, []Comparison) {
	counted, compared := hits, []Comparison{}
	for _, comparison := range comparisons {
		if comparison.Constant != 0 {
			compared = append(compared, comparison)
		}
	}
	clear(hits[:])
	clear(comparisons[:])
	return counted[:], compared
}
