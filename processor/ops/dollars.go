package ops

import (
	"errors"
	"regexp"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// MaxGrant is the most that one action may add to a budget or to a cap. More is taken for a slip.
const MaxGrant = 1_000_000 * events.Dollar

// Dollars is an amount that a person types.
type Dollars events.Money

// A comma may only part thousands. In 1,50 or 0,500 it is a decimal point, and to drop it would
// multiply the amount.
var thousands = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)

// UnmarshalText reads such as 20, $20 and 1,000.50.
func (d *Dollars) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(string(text)), "$"))
	if thousands.MatchString(digits) {
		digits = strings.ReplaceAll(digits, ",", "")
	}
	amount, err := events.ParseMoney(digits)
	if err != nil {
		return errors.New("must be an amount in dollars that is not negative, such as 20, $2.50 or 1,000")
	}
	*d = Dollars(amount)
	return nil
}

// dollars writes a round amount.
func dollars(m events.Money) string { return "$" + words.Count(int64(m/events.Dollar)) }
