package prices

import (
	"math/bits"
	"regexp"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Price is what a million tokens cost.
type Price struct{ Input, Output, CacheRead, CacheWrite events.Money }

var modelDressing = regexp.MustCompile(`^.*(/|\banthropic\.)|([-@]20\d\d-?\d\d-?\d\d|-latest|-v\d:0)+$`)

// PlainModel drops a provider's prefix and a date, and spells dots as dashes. It never
// matches by prefix: gpt-5-pro costs twelve times what gpt-5 does.
func PlainModel(model string) string {
	plain := strings.ReplaceAll(modelDressing.ReplaceAllString(strings.ToLower(model), ""), ".", "-")
	return strings.TrimSuffix(plain, "-0")
}

// Cost prices tokens exactly and rounds once. Input includes the cached tokens.
func (p Price) Cost(input, output, cacheRead, cacheWrite int64) events.Money {
	const million = 1_000_000
	var high, low uint64 = 0, million / 2
	for _, part := range [...][2]int64{
		{max(0, input-events.Sum(cacheRead, cacheWrite)), int64(p.Input)},
		{output, int64(p.Output)},
		{cacheRead, int64(p.CacheRead)},
		{cacheWrite, int64(p.CacheWrite)},
	} {
		h, l := bits.Mul64(uint64(part[0]), uint64(part[1]))
		var carry uint64
		low, carry = bits.Add64(low, l, 0)
		if high += h + carry; high >= million/2 {
			return events.MaxMoney
		}
	}
	cost, _ := bits.Div64(high, low, million)
	return events.Money(cost)
}

// Dressed reports whether a model's name has a provider's prefix or a date.
func Dressed(model string) bool { return modelDressing.MatchString(model) }
