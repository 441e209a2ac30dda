package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

const (
	// An account's stop, or for resumeMemory its resume, is written to the compacted topic again this
	// often, so that a former owner's late write does not stand as the latest.
	republishMillis = 10 * minuteMillis
	resumeMemory    = 24 * time.Hour
	// spenderMemory is how long after its last spend a session may be named in an account's alerts.
	spenderMemory = 15 * time.Minute
)

// books is all that is remembered of an account's money.
type books struct {
	Balance escrow.Balance `json:"balance"`
	// Latest is the latest command, and Cause what it is a stop for, or "" if it is a resume.
	Latest *events.Command `json:"latest,omitzero"`
	Cause  string          `json:"cause,omitzero"`
	// PassedOn is the Cause that an account which is not Plain has last given its members.
	PassedOn string `json:"passed_on,omitzero"`
	// Eased counts the stops and alerts that ended before their window did. It is part of every id,
	// so that one which comes back under the same limit is not taken for a redelivery.
	Eased       int64 `json:"eased,omitzero"`
	Republished int64 `json:"republished,omitzero"`
	// Kept holds a few windows of each reset beside the present one, the last to change last. Spend
	// may come late for one, and a clock that has jumped may return to one.
	Kept map[escrow.Reset][]escrow.Window `json:"kept,omitempty"`
	// ForModels sums a key's allowances for each model glob.
	ForModels map[string]escrow.Holdings `json:"for_models,omitempty"`
	// OwnSeq is that of the latest change to a key's own budget.
	OwnSeq int64 `json:"own_seq,omitzero"`
	// Emptied is the clock since which the account has held nothing, or 0.
	Emptied int64 `json:"emptied,omitzero"`
}

// holdings returns the sum of a key's allowances for a model glob or, given "", of all.
func (a *books) holdings(glob string) escrow.Holdings {
	if glob == "" {
		return a.Balance.Escrow
	}
	return a.ForModels[glob]
}

func (f *Fold) reviewBudgets(s *subject, operator *Operator) {
	a := s.Books
	if a.Balance.Clock > f.clock+toleranceMillis {
		// The clock was set back, so a stop or an alert that has ended may begin again.
		a.Eased++
		a.Balance.ShortAt = 0
		a.Balance.Waiter = nil
	}
	a.Balance.Seq = f.nextSeq(a.Balance.Seq)
	a.Balance.Clock = f.clock
	standings := a.Balance.Standings(f.budgets(s), f.now())
	for _, standing := range standings {
		// Any other window ends without a word: readers of a balance see that it has.
		if standing.Alarming() && !standing.End.IsZero() {
			s.Wake = min(s.Wake, standing.End.UnixMilli())
		}
	}
	if s.Plain() {
		f.command(s, escrow.Exhausted(slices.Concat(standings, f.inherited(s))), operator)
	} else {
		f.passOn(s, escrow.Exhausted(standings))
	}
	f.followPaces(s, standings, operator == nil)
	f.budgetAlerts(s, standings)
	f.heldAlert(s, standings)

	f.balances[s.Key()] = &a.Balance
	if a.Latest == nil {
		return
	}
	if resumedLongAgo := a.Cause == "" && f.now().Sub(a.Latest.Time) > resumeMemory; resumedLongAgo {
		return
	}
	round, end := s.republishRound(f.clock)
	if !a.Latest.Shadow && a.Republished != round {
		f.out.Stops = append(f.out.Stops, a.Latest)
	}
	a.Republished = round
	s.Wake = min(s.Wake, end)
}

// republishRound numbers the spans of republishMillis. Each account's begin at another moment, or
// thousands of stopped keys would hold up the partition together.
func (s *subject) republishRound(clock int64) (round, end int64) {
	shift := int64(xxhash.Sum64String(s.Key()) % republishMillis)
	round = (clock + shift) / republishMillis
	return round, (round+1)*republishMillis - shift
}

// holdsNothing reports whether an account is no different from one that was never made.
func (s *subject) holdsNothing() bool {
	b := &s.Books.Balance
	for _, w := range b.Windows {
		if w.Spent != 0 || w.Granted != 0 || len(w.Unaccounted) > 0 {
			return false
		}
	}
	lends := len(b.Allowances) > 0 || b.Escrow.Held > 0
	return len(s.Open) == 0 && s.Books.Cause == "" && !lends && !b.Own.Limits()
}

// watchEmpty has an account that holds nothing woken when it may be deleted.
func (f *Fold) watchEmpty(s *subject) {
	a := s.Books
	if !s.holdsNothing() {
		a.Emptied = 0
		return
	}
	a.Emptied = cmp.Or(a.Emptied, f.clock)
	s.Wake = min(s.Wake, max(a.Emptied+moneyMemory, f.clock+1))
}

// abandoned reports whether an account has held nothing for so long that no total of it can come again.
func (s *subject) abandoned(clock int64) bool {
	return s.Books != nil && s.Books.Emptied != 0 && clock >= s.Books.Emptied+moneyMemory
}

// nextSeq keeps up with the clock, so that a sequence goes on even where an account's state was lost.
// Readers keep the record with the greatest.
func (f *Fold) nextSeq(last int64) int64 { return max(last+1, f.clock*1000) }

// causeOf tells a stop from any that would read differently. It is "" if no budget is exhausted.
func causeOf(exhausted *escrow.Standing) string {
	if exhausted == nil {
		return ""
	}
	cause := fmt.Sprint(exhausted.Budget.Name(), " ", exhausted.Start.Unix(), " ", exhausted.Limit, " ", !exhausted.Budget.Shadow)
	if !exhausted.Account.Plain() {
		cause += " " + exhausted.Account.Who()
	}
	return cause
}

// command keeps one stop in force for as long as any budget is exhausted.
func (f *Fold) command(s *subject, exhausted *escrow.Standing, operator *Operator) {
	a := s.Books
	settings := f.policy.For(s.Tenant)
	cause := causeOf(exhausted)
	if cause == a.Cause {
		return
	}
	if a.Cause != "" {
		replaced := exhausted != nil && !exhausted.Budget.Shadow
		f.endStop(s, replaced, operator)
	}
	a.Cause = cause
	if exhausted == nil {
		return
	}
	c := f.accountCommand(s, events.Stop, events.BudgetExhausted, cause+" "+strconv.FormatInt(a.Eased, 10))
	c.Limit = exhausted.Limit.Number()
	c.Total = exhausted.Spent.Number()
	c.Until = exhausted.End
	c.Message = "This run has been stopped. Its budget is spent. Retrying will not help. Call no more tools: report what was done and what is left."
	if !exhausted.Account.Plain() {
		c.Evidence = fmt.Sprintf("The %s budget of %s is spent.", adjective(*exhausted), exhausted.Account.Who())
	}
	if !exhausted.Budget.Shadow {
		c.AllowFinalResponse = new(settings.AllowFinalResponse)
	} else {
		c.Action = events.Observe
		c.Would = events.Stop
		c.Shadow = true
	}
	f.publish(s, c)
}

// endStop resumes an account, unless another stop is about to replace the one that ends.
func (f *Fold) endStop(s *subject, replaced bool, operator *Operator) {
	a := s.Books
	windowEnded := !a.Latest.Until.IsZero() && !f.now().Before(a.Latest.Until)
	if !windowEnded {
		a.Eased++
	}
	if replaced || a.Latest.Shadow {
		return
	}
	c := f.accountCommand(s, events.Resume, events.LimitRaised, a.Latest.ID)
	if setBack := f.now().Before(a.Latest.Time); windowEnded || setBack {
		c.Reason = events.NewWindow
	} else if operator != nil {
		c.Reason = events.Operator
		c.By = operator.By
		c.Why = operator.Why
	}
	f.publish(s, c)
}

func (f *Fold) accountCommand(s *subject, action events.Action, reason events.Reason, cause string) *events.Command {
	c := &events.Command{
		Kind: events.KindCommand, ID: events.DeriveID(s.Tenant, s.KeyID, string(action), cause),
		Action: action, Scope: events.ScopeKey, Reason: reason, Tenant: s.Tenant, KeyID: s.KeyID,
		Policy: f.policy.Digest, Time: f.now(),
	}
	if s.KeyID == "" {
		c.Scope = events.ScopeTenant
	}
	return c
}

func (f *Fold) publish(s *subject, c *events.Command) {
	a := s.Books
	var last int64
	if a.Latest != nil {
		last = a.Latest.Seq
	}
	c.Seq = f.nextSeq(last)
	a.Latest = c
	a.Republished, _ = s.republishRound(f.clock)
	f.out.Control = append(f.out.Control, events.Control{Command: c})
	if !c.Shadow {
		f.out.Stops = append(f.out.Stops, c)
	}
}
