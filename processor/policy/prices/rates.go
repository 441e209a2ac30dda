package prices

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// A unit is a thing that is billed. Tokens are priced by the million and the rest by the thousand.
type unit int

const (
	input unit = iota
	output
	cacheRead
	cacheWrite
	longCacheWrite
	audioInput
	audioCacheRead
	audioOutput
	imageOutput
	reasoning
	citation

	webSearch
	fileSearch
	request
	unitCount

	tokenUnits = webSearch
)

// unitKeys are the names of genai-prices. It has more, for units that no usage event counts.
var unitKeys = [unitCount]string{
	input:          "input_mtok",
	output:         "output_mtok",
	cacheRead:      "cache_read_mtok",
	cacheWrite:     "cache_write_mtok",
	longCacheWrite: "cache_write_1h_mtok",
	audioInput:     "input_audio_mtok",
	audioCacheRead: "cache_audio_read_mtok",
	audioOutput:    "output_audio_mtok",
	imageOutput:    "output_image_mtok",
	reasoning:      "output_reasoning_mtok",
	citation:       "output_citation_mtok",
	webSearch:      "web_searches_kcount",
	fileSearch:     "storage_searches_kcount",
	request:        "requests_kcount",
}

// MaxRate bounds a price in a list. It is a dollar a token.
const MaxRate = 1_000_000 * events.Dollar

// A rateCard has a rate for each unit that is priced.
type rateCard [unitCount]*rate

// A rate is the price of a unit. Past a step's start, every token of a request costs that step's price.
type rate struct {
	Base  events.Money `json:"base"`
	Steps []rateStep   `json:"tiers"`
}

type rateStep struct {
	Start int64        `json:"start"`
	Price events.Money `json:"price"`
}

func (r *rate) at(promptTokens int64) events.Money {
	price := r.Base
	for _, step := range r.Steps {
		if promptTokens > step.Start {
			price = step.Price
		}
	}
	return price
}

func (c *rateCard) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var byKey map[string]*rate
	if err := json.UnmarshalDecode(d, &byKey); err != nil {
		return err
	}
	for u, key := range unitKeys {
		c[u] = byKey[key]
	}
	return nil
}

func (c *rateCard) MarshalJSONTo(e *jsontext.Encoder) error {
	err := e.WriteToken(jsontext.BeginObject)
	for u, r := range c {
		if r != nil {
			err = cmp.Or(err, e.WriteToken(jsontext.String(unitKeys[u])), json.MarshalEncode(e, r))
		}
	}
	return cmp.Or(err, e.WriteToken(jsontext.EndObject))
}

// steppedRate is a rate without its methods.
type steppedRate rate

// UnmarshalJSONFrom reads a number, or a base with tiers.
func (r *rate) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var err error
	if d.PeekKind() == '{' {
		r.Base = -1
		err = json.UnmarshalDecode(d, (*steppedRate)(r))
	} else {
		err = json.UnmarshalDecode(d, &r.Base)
	}
	slices.SortStableFunc(r.Steps, func(a, b rateStep) int { return cmp.Compare(a.Start, b.Start) })
	switch {
	case err != nil:
		return err
	case r.Base < 0:
		return errors.New("a price with tiers needs a base")
	case r.Base > MaxRate || slices.ContainsFunc(r.Steps, func(s rateStep) bool { return s.Price > MaxRate }):
		return fmt.Errorf("a price may be at most $%s", MaxRate)
	}
	return nil
}

func (r *rate) MarshalJSONTo(e *jsontext.Encoder) error {
	if len(r.Steps) == 0 {
		return json.MarshalEncode(e, r.Base)
	}
	return json.MarshalEncode(e, (*steppedRate)(r))
}

// scale returns amount × times ÷ over, rounded to the nearest and saturated.
func scale(amount, times, over events.Money) events.Money {
	high, low := bits.Mul64(uint64(amount), uint64(times))
	low, carry := bits.Add64(low, uint64(over)/2, 0)
	if high+carry >= uint64(over) {
		return events.MaxMoney
	}
	quotient, _ := bits.Div64(high+carry, low, uint64(over))
	return events.Money(min(quotient, math.MaxInt64))
}

const (
	million  = 1_000_000
	thousand = 1_000
)

// A bill adds up counts times rates exactly, so that a cost is rounded once. It is in millionths
// of a nano-dollar.
type bill struct{ high, low uint64 }

func (b *bill) addTokens(count int64, perMillion events.Money) {
	high, low := bits.Mul64(uint64(max(0, count)), uint64(perMillion))
	var carry uint64
	b.low, carry = bits.Add64(b.low, low, 0)
	b.high = min(million, b.high+high+carry)
}

func (b *bill) addFees(count int64, perThousand events.Money) {
	b.addTokens(min(count, math.MaxInt64/thousand)*thousand, perThousand)
}

func (b bill) total() events.Money {
	b.addTokens(million/2, 1)
	if b.high >= million/2 {
		return events.MaxMoney
	}
	cost, _ := bits.Div64(b.high, b.low, million)
	return events.Money(cost)
}
