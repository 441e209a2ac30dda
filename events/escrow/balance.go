package escrow

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/versioned"
)

const (
	// BalanceVersion stays as it is while members are only added. Gateways are upgraded after processors,
	// and they pass over a member that they do not know, but not over a version.
	BalanceVersion = 1
	// shortMillis is how long an account counts as short after a claim did not fit.
	shortMillis = 2000
)

// Balance is what an account has spent.
type Balance struct {
	Version int `json:"version"`
	events.Account
	// Clock is the fold's at the account's latest change, and may go back. Seq grows with every change.
	Clock int64 `json:"clock,omitzero"`
	Seq   int64 `json:"seq"`
	// Windows holds the window at Clock of each of the account's budgets. A Plain account also has
	// one for each of Resets.
	Windows map[Reset]Window `json:"windows,omitempty"`
	// Seen holds, for each partition of the events topic, an offset below which all of a key's spend
	// is counted, both in its own balance and in its tenant's.
	Seen map[int]int64 `json:"seen,omitempty"`
	// Paces has one for each of the account's budgets.
	Paces []Pace `json:"paces,omitempty"`
	// Own is the budget that a key was made with.
	Own KeyBudget `json:"own_budget,omitzero"`
	// Overran lists the exhausted accounts of one model that a key has spent from with no gateway to
	// refuse it. Each stops the key.
	Overran []events.Account `json:"overran,omitempty"`

	// Allowances holds what each gateway may spend of a key's credit, by Holder. Only keys have any.
	Allowances map[string]Allowance `json:"allowances,omitempty"`
	// Holds lists where a key's requests have left credit unaccounted for, so that it can be released.
	Holds []Hold `json:"holds,omitempty"`
	// Escrow sums the allowances for all that the account selects. They count against every budget.
	Escrow Holdings `json:"lent,omitzero"`
	// ShortAt is the clock at which a budget of this account last had less than a gateway needed.
	ShortAt int64   `json:"short_at,omitzero"`
	Waiter  *Waiter `json:"waiter,omitzero"`
}

// Window is the spend between two resets.
type Window struct {
	Start   time.Time    `json:"start,omitzero"`
	Spent   events.Money `json:"spent_usd"`
	BYOK    events.Money `json:"byok_usd,omitzero"` // part of Spent
	Granted events.Money `json:"granted_usd,omitzero"`
	// Unaccounted is what a provider may have billed beyond what was charged, by gateway. None of it is lent.
	Unaccounted ByGateway `json:"unaccounted_usd,omitempty"`
	// Lent is set once a gateway has had an allowance from this window.
	Lent bool `json:"lent,omitzero"`
}

// A Hold is one key's part of what a window has as unaccounted for.
type Hold struct {
	Gateway string         `json:"gateway"`
	Account events.Account `json:"account"`
	Reset   Reset          `json:"reset"`
	Start   time.Time      `json:"start,omitzero"`
	Amount  events.Money   `json:"amount_usd"`
	// At is the clock of the latest request that added to it.
	At int64 `json:"at"`
}

// Over reports whether the hold's window has ended.
func (h Hold) Over(now time.Time) bool {
	_, end := h.Reset.Window(h.Start)
	return !end.IsZero() && !now.Before(end)
}

// ByGateway holds an amount for each of some gateways, by name.
type ByGateway map[string]events.Money

// Total adds the amounts up.
func (b ByGateway) Total() (sum events.Money) {
	for _, amount := range b {
		sum = events.Sum(sum, amount)
	}
	return sum
}

// Encode returns the balance as JSON.
func (b *Balance) Encode() []byte { return versioned.Encode(b) }

// DecodeBalance reads a record of the balances topic.
func DecodeBalance(data []byte) (*Balance, error) {
	var b Balance
	if err := versioned.Decode("a balance", data, &b, &b.Version, BalanceVersion); err != nil {
		return nil, err
	}
	return &b, nil
}

// Before reports whether the balance is older than another of the same account.
func (b *Balance) Before(other *Balance) bool { return b.Seq < other.Seq }

// WindowAt returns the window that holds now, or a later one that another clock has begun.
func (b *Balance) WindowAt(reset Reset, now time.Time) (w Window, end time.Time) {
	start, end := reset.Window(now)
	w = b.Windows[reset]
	if w.Start.Before(start) {
		return Window{Start: start}, end
	}
	_, end = reset.Window(w.Start)
	return w, end
}

// Lifetime is all that the account has ever spent.
func (b *Balance) Lifetime() events.Money { return b.Windows[Never].Spent }

// Unaccounted is the most that a gateway has left unaccounted for on a key, in any window that has not ended.
func (b *Balance) Unaccounted(gateway string, now time.Time) (most events.Money) {
	for _, hold := range b.Holds {
		if hold.Gateway == gateway && !hold.Over(now) {
			most = max(most, hold.Amount)
		}
	}
	return most
}

// Short reports whether some gateway has lately been given less than it needs. The others then
// give back what they are not using.
func (b *Balance) Short() bool { return b.ShortAt != 0 && b.Clock-b.ShortAt < shortMillis }
