package fleet

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Balance is what an account has spent. An account is a key or, with no KeyID, a whole tenant.
type Balance struct {
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	KeyID   string `json:"key_id,omitzero"`
	// Seq grows with every change to the account.
	Seq int64 `json:"seq"`
	// Windows holds the latest window of each reset, so that a budget made later starts out right.
	Windows map[policy.Reset]Window `json:"windows,omitempty"`
	// Seen holds, for each partition of the events topic, an offset below which all is counted.
	Seen map[int]int64 `json:"seen,omitempty"`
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

// Encode returns the balance as JSON.
func (b *Balance) Encode() []byte { return encode(b) }

// DecodeBalance reads a record of the balances topic.
func DecodeBalance(data []byte) (*Balance, error) {
	var b Balance
	if err := decode("a balance", data, &b, &b.Version); err != nil {
		return nil, err
	}
	return &b, nil
}

// add adds to the windows that hold t. Those that have ended are past helping.
func (b *Balance) add(t time.Time, more Window) {
	if b.Windows == nil {
		b.Windows = map[policy.Reset]Window{}
	}
	for _, reset := range policy.Resets() {
		if w, _ := b.window(reset, t); !w.Start.After(t) {
			b.Windows[reset] = Window{w.Start, events.Sum(w.Spent, more.Spent), events.Sum(w.BYOK, more.BYOK), events.Sum(w.Granted, more.Granted)}
		}
	}
}

// window returns the window that holds now, or a later one that another clock has begun.
func (b *Balance) window(reset policy.Reset, now time.Time) (w Window, end time.Time) {
	start, end := reset.Window(now)
	if w = b.Windows[reset]; w.Start.Before(start) {
		return Window{Start: start}, end
	}
	_, end = reset.Window(w.Start)
	return w, end
}

// Standing is an account against one budget.
type Standing struct {
	Budget     policy.Budget
	Start, End time.Time    // zero for a budget that never resets
	Limit      events.Money // grants included
	Spent      events.Money
}

// Remaining is the credit that is left.
func (s Standing) Remaining() events.Money { return max(0, s.Limit-s.Spent) }

// Standings returns the account's standing against each of its budgets.
func (b *Balance) Standings(settings *policy.Settings, now time.Time) (standings []Standing) {
	for _, budget := range settings.BudgetsFor(b.KeyID) {
		w, end := b.window(budget.Reset, now)
		if !budget.IncludeBYOK {
			w.Spent -= w.BYOK
		}
		standings = append(standings, Standing{budget, w.Start, end, events.Sum(budget.Limit, w.Granted), w.Spent})
	}
	return standings
}
