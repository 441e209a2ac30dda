package ops

import (
	"errors"
	"math"
	"math/bits"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Amount is a count of nano-dollars that, unlike events.Money, may be negative. In JSON it is a
// number of dollars.
type Amount int64

func (a Amount) split() (sign string, size events.Money) {
	if a < 0 {
		return "-", events.Money(-a)
	}
	return "", events.Money(a)
}

// String is the exact amount in dollars.
func (a Amount) String() string {
	sign, size := a.split()
	return sign + size.String()
}

// USD is the amount for people, such as -$12.50.
func (a Amount) USD() string {
	sign, size := a.split()
	return sign + size.USD()
}

// Dollars is the amount as near as a float gets.
func (a Amount) Dollars() float64 { return float64(a) / float64(events.Dollar) }

func (a Amount) MarshalJSON() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalJSON reads a number, or a string that holds one.
func (a *Amount) UnmarshalJSON(raw []byte) error {
	return a.UnmarshalText([]byte(strings.Trim(string(raw), `"`)))
}

// UnmarshalText reads dollars, such as 12.50, +12.50 or -12.50.
func (a *Amount) UnmarshalText(text []byte) error {
	digits, negative := strings.CutPrefix(strings.TrimSpace(string(text)), "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	var size Dollars
	if err := size.UnmarshalText([]byte(digits)); err != nil {
		return errors.New("must be a plain number of dollars, such as 12.50 or -12.50")
	}
	*a = Amount(size)
	if negative {
		*a = -*a
	}
	return nil
}

// A wideSum adds amounts in 128 bits. Version 1 charged up to the most that an Amount holds, and
// such a charge and its correction must cancel in whichever order they are added.
type wideSum struct {
	high int64
	low  uint64
}

func (s *wideSum) add(n int64) {
	low, carry := bits.Add64(s.low, uint64(n), 0)
	s.low = low
	s.high += n>>63 + int64(carry)
}

// amount returns the sum, or the nearest that an Amount holds.
func (s wideSum) amount() Amount {
	switch n := int64(s.low); {
	case s.high == n>>63 && n != math.MinInt64:
		return Amount(n)
	case s.high < 0:
		return -math.MaxInt64
	}
	return math.MaxInt64
}
