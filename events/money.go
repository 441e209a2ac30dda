package events

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
)

// Money is a count of nano-dollars, never negative. In JSON it is a number of dollars.
type Money int64

const (
	Dollar   Money = 1e9
	MaxMoney Money = math.MaxInt64
)

// Sum adds two amounts that are not negative, and saturates.
func Sum[T ~int64](a, b T) T {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

// ParseMoney reads decimal dollars, rounding half up to a nano-dollar.
func ParseMoney(text string) (Money, error) {
	n, _, err := parseDecimal([]byte(text), 9)
	return Money(n), err
}

// String is the exact amount in dollars, without trailing zeros.
func (m Money) String() string {
	whole := strconv.FormatInt(int64(m/Dollar), 10)
	if m%Dollar == 0 {
		return whole
	}
	return whole + "." + strings.TrimRight(strconv.FormatInt(int64(Dollar+m%Dollar), 10)[1:], "0")
}

// USD is the amount for people: $12.50, or $0.0042 under a dime.
func (m Money) USD() string {
	places := 2
	if m > 0 && m < Dollar/10 && m%(Dollar/100) != 0 {
		places = 4
	}
	return "$" + strconv.FormatFloat(float64(m)/float64(Dollar), 'f', places, 64)
}

func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON reads a number, or a string that holds one.
func (m *Money) UnmarshalJSON(raw []byte) error {
	if string(raw) == "null" {
		return nil
	}
	return m.UnmarshalText(tokenOf(raw).text())
}

func (m *Money) UnmarshalText(text []byte) error {
	n, _, err := parseDecimal(text, 9)
	*m = Money(n)
	return err
}

// parseDecimal returns text × 10^scale, rounded half up and saturated, in time linear
// in the text whatever its exponent. Floats would lose nano-dollars past $9 million.
func parseDecimal(text []byte, scale int) (n int64, exact bool, err error) {
	text, negative := bytes.CutPrefix(bytes.TrimSpace(text), []byte("-"))
	digits, point := 0, -1
	for i, c := range text {
		if c == 'e' || c == 'E' {
			exponent, err := strconv.ParseInt(string(text[i+1:]), 10, 24)
			if err != nil && !errors.Is(err, strconv.ErrRange) {
				digits = 0
			}
			text, scale = text[:i], scale+int(exponent)
			break
		} else if c == '.' && point < 0 {
			point = i
		} else if isDigit(c) {
			digits++
		} else {
			digits = 0
			break
		}
	}
	if digits == 0 {
		return 0, false, errors.New("must be a plain decimal number, such as 1200 or 0.25")
	}
	if point < 0 {
		point = digits
	}
	keep := point + scale // digits still to go before the scaled point
	exact = true
	for _, c := range text {
		switch {
		case c == '.':
			continue
		case negative && c != '0':
			return 0, false, errors.New("must not be negative")
		case keep > 0:
			n = Sum(timesTen(n), int64(c-'0'))
		case c != '0':
			exact = false
			if keep == 0 && c >= '5' {
				n = Sum(n, 1)
			}
		}
		keep--
	}
	for range min(keep, 19) {
		n = timesTen(n)
	}
	return n, exact, nil
}

func timesTen(n int64) int64 {
	if n > math.MaxInt64/10 {
		return math.MaxInt64
	}
	return n * 10
}

func isDigit(c byte) bool { return c-'0' < 10 }
