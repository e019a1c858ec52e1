// The faults of `dissent bench mutants`. No other build calls these.

package probe

import (
	"go/token"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// It is read at the start, because some mutants are in tables that Geth fills then.
var active = func() (listed [counters]bool) {
	for _, word := range strings.Fields(os.Getenv("DISSENT_MUTANTS")) {
		counter, _ := strconv.Atoi(word)
		listed[counter] = true
	}
	return listed
}()

// A node has no pipe to give its counters through, and may be killed. So it leaves an empty file in this
// folder for each mutant that it has run, and another once that would have changed a value.
var (
	marks  = os.Getenv("DISSENT_MARKS")
	marked [counters]struct{ ran, reached bool }
)

func mark(isMarked *bool, kind string, counter int) {
	if marks != "" && !*isMarked {
		*isMarked = os.WriteFile(filepath.Join(marks, kind+"-"+strconv.Itoa(counter)), nil, 0o644) == nil
	}
}

// A mutant's counter says that it would have changed a value, whether or not it is switched on.
func choose[T comparable](counter int, original, mutated T) T {
	mark(&marked[counter].ran, "ran", counter)
	if original == mutated {
		return original
	}
	mark(&marked[counter].reached, "reached", counter)
	hits[counter] = 1
	if active[counter] {
		return mutated
	}
	return original
}

// Keeps says whether to run a statement.
func Keeps(counter int) bool {
	return choose(counter, true, false)
}

// Condition is forced to one value by its mutant.
func Condition[T ~bool](counter int, forced bool, original T) T {
	return choose(counter, original, T(forced))
}

// Constant is off by a step in its mutant.
func Constant[T Integer](counter int, step int, original T) T {
	return choose(counter, original, original+T(step))
}

// Addend has the other sign in its mutant.
func Addend[T Integer](counter int, original T) T {
	return choose(counter, original, -original)
}

// Ordering has another operator in its mutant.
func Ordering[T Integer](counter int, original, mutated token.Token, a, b T) bool {
	holds := func(operator token.Token) bool {
		if a == b {
			return operator == token.LEQ || operator == token.GEQ
		}
		return a < b == (operator == token.LSS || operator == token.LEQ)
	}
	return choose(counter, holds(original), holds(mutated))
}

// Arithmetic has another operator in its mutant, which is never a division.
func Arithmetic[T Integer](counter int, original, mutated token.Token, a, b T) T {
	return choose(counter, apply(original, a, b), apply(mutated, a, b))
}

func apply[T Integer](operator token.Token, a, b T) T {
	switch operator {
	case token.ADD:
		return a + b
	case token.SUB:
		return a - b
	case token.MUL:
		return a * b
	case token.QUO:
		return a / b
	case token.REM:
		return a % b
	case token.AND:
		return a & b
	case token.OR:
		return a | b
	}
	return a ^ b
}
