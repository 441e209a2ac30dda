package escrow

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// An Allowance is the answer to a gateway's latest claim on a key.
type Allowance struct {
	Seq int64 `json:"seq"`
	// Models is the claim's Model. A gateway has an allowance for each that it claims under.
	Models string `json:"models,omitzero"`
	// Lent is the most that the gateway may put to use. It may have had more InUse already, such as
	// from before the budget was made.
	Lent  events.Money `json:"lent_usd"`
	InUse events.Money `json:"in_use_usd,omitzero"`
	// Requests is the claim's.
	Requests int `json:"requests,omitzero"`
	// Heard is the fold's clock at the claim.
	Heard int64 `json:"heard"`
	// Begins and Ends narrow its Span, where a budget has a time zone.
	Begins int64 `json:"begins,omitzero"`
	Ends   int64 `json:"ends,omitzero"`
	// AnswerBy, if set, is the clock by which the gateway must claim again. If it does not it is Silent,
	// and if an operator has Released the allowance, it loses it.
	AnswerBy int64 `json:"answer_by,omitzero"`
	Released bool  `json:"released,omitzero"`
	Silent   bool  `json:"silent,omitzero"`
	Ended    bool  `json:"ended,omitzero"`
}

// Held is what the allowance keeps from other gateways.
func (a Allowance) Held() events.Money { return max(a.Lent, a.InUse) }

// Holder names a gateway's allowance for some model globs, among those of one key.
func Holder(gateway, models string) string {
	if models == "" {
		return gateway
	}
	return gateway + " " + models
}

// Gateway returns whose the allowance is, given its Holder.
func (a Allowance) Gateway(holder string) string {
	return strings.TrimSuffix(holder, Holder("", a.Models))
}

// Span is the time around the claim in which no window begins: its day in UTC, or a part of that.
func (a Allowance) Span() (begins, ends int64) {
	const dayMillis = 24 * 60 * 60 * 1000
	midnight := a.Heard - a.Heard%dayMillis
	return cmp.Or(a.Begins, midnight), cmp.Or(a.Ends, midnight+dayMillis)
}

// Life is for how long after its claim the allowance may be used: until a window begins. A gateway
// counts this from when it sent the claim, so no two clocks need agree.
func (a Allowance) Life() time.Duration {
	_, ends := a.Span()
	return time.Duration(ends-a.Heard) * time.Millisecond
}

// Holdings are the sum of some allowances.
type Holdings struct {
	Held events.Money `json:"held_usd,omitzero"`
	// Silent is the part of Held that silent gateways have, by gateway. The other figures leave it out.
	Silent   ByGateway    `json:"silent_usd,omitempty"`
	InUse    events.Money `json:"in_use_usd,omitzero"`
	Holders  int          `json:"holders,omitzero"`
	Requests int          `json:"requests,omitzero"`
}

// Holdings is what a gateway's allowance adds to a sum.
func (a Allowance) Holdings(gateway string) Holdings {
	switch {
	case a.Held() == 0:
		return Holdings{}
	case a.Silent:
		return Holdings{Held: a.Held(), Silent: ByGateway{gateway: a.Held()}}
	}
	return Holdings{Held: a.Held(), InUse: a.InUse, Holders: 1, Requests: a.Requests}
}

// Add adds another sum or, with a sign of -1, takes it off.
func (e *Holdings) Add(other Holdings, sign int) {
	shift := func(from, by events.Money) events.Money {
		if sign < 0 {
			return max(0, from-by)
		}
		return events.Sum(from, by)
	}
	e.Held = shift(e.Held, other.Held)
	e.InUse = shift(e.InUse, other.InUse)
	e.Holders += sign * other.Holders
	e.Requests += sign * other.Requests
	for gateway, held := range other.Silent {
		if e.Silent == nil {
			e.Silent = ByGateway{}
		}
		e.Silent[gateway] = shift(e.Silent[gateway], held)
	}
	maps.DeleteFunc(e.Silent, func(_ string, held events.Money) bool { return held == 0 })
	if len(e.Silent) == 0 {
		e.Silent = nil
	}
}
