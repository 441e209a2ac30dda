package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Balance is what an account has spent. An account is a key or, with no KeyID, a whole tenant.
type Balance struct {
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	KeyID   string `json:"key_id,omitzero"`
	// Clock is the fold's at the account's latest change, and Seq grows with every change.
	Clock int64 `json:"clock,omitzero"`
	Seq   int64 `json:"seq"`
	// Windows holds the latest window of each reset, so that a budget made later starts out right.
	Windows map[policy.Reset]Window `json:"windows,omitempty"`
	// Seen holds, for each partition of the events topic, an offset below which all of a key's spend
	// is counted, both in its own balance and in its tenant's.
	Seen map[int]int64 `json:"seen,omitempty"`

	// Allowances holds what each gateway may spend of a key's credit. A tenant has none of its own.
	Allowances map[string]Allowance `json:"allowances,omitempty"`
	// Escrow sums the allowances that count against the present window of each reset.
	Escrow map[policy.Reset]Escrow `json:"escrow,omitempty"`
	// ShortAt is the clock at which a budget of this account last had less than a gateway needed.
	ShortAt int64 `json:"short_at,omitzero"`
}

// Window is the spend between two resets.
type Window struct {
	Start   time.Time    `json:"start,omitzero"`
	Spent   events.Money `json:"spent_usd"`
	BYOK    events.Money `json:"byok_usd,omitzero"` // part of Spent
	Granted events.Money `json:"granted_usd,omitzero"`
}

// AccountKey is an account's key in the stops and balances topics.
func AccountKey(tenant, keyID string) []byte { return encode([]string{tenant, keyID}) }

// ParseAccountKey undoes AccountKey.
func ParseAccountKey(key []byte) (tenant, keyID string, ok bool) {
	var names [2]string
	err := json.Unmarshal(key, &names)
	return names[0], names[1], err == nil
}

// Encode returns the balance as JSON.
func (b *Balance) Encode() []byte { return encode(b) }

// DecodeBalance reads a record of the balances topic.
func DecodeBalance(data []byte) (*Balance, error) {
	var b Balance
	if err := decode("a balance", data, &b, &b.Version, balanceVersion); err != nil {
		return nil, err
	}
	return &b, nil
}

// Before reports whether the balance is older than another of the same account. The clock comes
// first, because it does not start again when the fold's state is lost.
func (b *Balance) Before(other *Balance) bool {
	return cmp.Or(cmp.Compare(b.Clock, other.Clock), cmp.Compare(b.Seq, other.Seq)) < 0
}

// change edits each window that holds t. Those that have ended are past helping.
func (b *Balance) change(t time.Time, edit func(policy.Reset, *Window)) {
	if b.Windows == nil {
		b.Windows = map[policy.Reset]Window{}
	}
	for _, reset := range policy.Resets() {
		w, _ := b.window(reset, t)
		if !w.Start.After(t) {
			edit(reset, &w)
			b.Windows[reset] = w
		}
	}
}

// window returns the window that holds now, or a later one that another clock has begun.
func (b *Balance) window(reset policy.Reset, now time.Time) (w Window, end time.Time) {
	start, end := reset.Window(now)
	w = b.Windows[reset]
	if w.Start.Before(start) {
		return Window{Start: start}, end
	}
	_, end = reset.Window(w.Start)
	return w, end
}

// Lifetime is all that the account has ever spent.
func (b *Balance) Lifetime() events.Money { return b.Windows[policy.Never].Spent }

// Standing is an account against one budget.
type Standing struct {
	Budget     policy.Budget
	Start, End time.Time    // zero for a budget that never resets
	Limit      events.Money // grants included
	Spent      events.Money
	Escrow     Escrow
}

// Remaining is the credit that is left, of which gateways may hold some.
func (s Standing) Remaining() events.Money { return max(0, s.Limit-s.Spent) }

// Reached reports whether the spend has come to a share of the limit.
func (s Standing) Reached(share float64) bool {
	return s.Remaining() == 0 || share < 1 && float64(s.Spent) >= share*float64(s.Limit)
}

// Alarming reports whether the spend has come to the limit or to a warn_at.
func (s Standing) Alarming() bool {
	return s.Reached(1) || slices.ContainsFunc(s.Budget.WarnAt, s.Reached)
}

// Standings returns the account's standing against each of its budgets, at now or at the balance's
// own clock, whichever is later.
func (b *Balance) Standings(settings *policy.Settings, now time.Time) (standings []Standing) {
	if now.UnixMilli() < b.Clock {
		now = time.UnixMilli(b.Clock)
	}
	for _, budget := range settings.BudgetsFor(b.KeyID) {
		w, end := b.window(budget.Reset, now)
		if !budget.IncludeBYOK {
			w.Spent -= w.BYOK
		}
		standings = append(standings, Standing{
			Budget: budget,
			Start:  w.Start,
			End:    end,
			Limit:  events.Sum(budget.Limit, w.Granted),
			Spent:  w.Spent,
			Escrow: b.Escrow[budget.Reset],
		})
	}
	return standings
}

// Exhausted returns, of the budgets that have nothing left, the last to reset. It is nil if there is none.
func Exhausted(standings []Standing) *Standing {
	var last *Standing
	for i := range standings {
		s := &standings[i]
		if s.Remaining() > 0 {
			continue
		}
		if last == nil || s.End.IsZero() || !last.End.IsZero() && s.End.After(last.End) {
			last = s
		}
	}
	return last
}
