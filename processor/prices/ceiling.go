package prices

import (
	"math"
	"math/bits"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Source says where a model's price comes from.
type Source int

const (
	FromFallback Source = iota
	FromList
	FromPolicy
)

// Any stands for a tier, speed or region that is not known before the reply.
const Any = "*"

// Request is what is known about a model call before it is made.
type Request struct {
	Provider string
	Model    string
	Time     time.Time
	// The call may be served as these ask, or in the standard way. Each may be Any.
	ServiceTier string
	Speed       string
	Region      string
	// LongCache is set if the call may write to a cache that lasts an hour or more.
	LongCache bool
	// InputTokens is the most that the prompt can hold.
	InputTokens int64
}

// Ceiling holds the dearest rates at which a request can be billed.
type Ceiling struct {
	// Input and Output are for a million tokens.
	Input  events.Money
	Output events.Money
	// Search and Request are for one each.
	Search  events.Money
	Request events.Money
	// ContextWindow is in tokens, and 0 if it is not known.
	ContextWindow int64
}

// Cost is the most that a request of this size can cost.
func (c Ceiling) Cost(input, output, searches int64) events.Money {
	tokens := Price{Input: c.Input, Output: c.Output}.Cost(input, output, 0, 0)
	fees := Price{Input: c.Search}.Cost(searches*1_000_000, 0, 0, 0)
	return events.Sum(events.Sum(tokens, fees), c.Request)
}

// OutputFor returns how many output tokens a credit pays for, after the input and the searches.
func (c Ceiling) OutputFor(credit events.Money, input, searches int64) int64 {
	left := credit - c.Cost(input, 0, searches)
	if left < 0 {
		return 0
	}
	high, low := bits.Mul64(uint64(left), 1_000_000)
	if high >= uint64(c.Output) {
		return math.MaxInt64
	}
	tokens, _ := bits.Div64(high, low, uint64(c.Output))
	return int64(min(tokens, math.MaxInt64))
}
