package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// An account's records in the compacted topics are written again this often, so that a former
// owner's late write does not stand as the latest.
const republishMillis = 10 * 60 * 1000

type account struct {
	Balance Balance `json:"balance"`
	// Latest is the latest command, and Cause what it is a stop for, or "" if it is a resume.
	Latest *events.Command `json:"latest,omitzero"`
	Cause  string          `json:"cause,omitzero"`
	// Eased counts the stops and alerts that ended before their window did. It is part of every id,
	// so that one which comes back under the same limit is not taken for a redelivery.
	Eased       int64 `json:"eased,omitzero"`
	Republished int64 `json:"republished,omitzero"`
}

// Grant is an operator's addition to an account's limits, until each next resets.
type Grant struct {
	Tenant, KeyID string
	Amount        events.Money
	By, Why       string
}

// Grant folds a grant.
func (f *Fold) Grant(p *policy.Policy, g Grant, clock int64) {
	f.Tick(p, clock)
	s := f.find(Subject{Kind: Spend, Tenant: g.Tenant, KeyID: g.KeyID})
	s.Account.Balance.add(f.now(), Window{Granted: g.Amount})
	f.review(s, &g)
}

// spend charges a key and its tenant, in the windows of the source's clock.
func (f *Fold) spend(key *subject, t *Total, added Counts) {
	tenant := f.find(Subject{Kind: Spend, Tenant: t.Tenant})
	f.watchSpend(tenant, t.Clock, added)
	for _, s := range slices.Compact([]*subject{key, tenant}) {
		b := &s.Account.Balance
		b.add(time.UnixMilli(t.Clock), Window{Spent: events.Money(added.Nano), BYOK: events.Money(min(added.BYOK, added.Nano))})
		if b.Seen == nil {
			b.Seen = map[int]int64{}
		}
		b.Seen[t.Source] = t.Next
		f.review(s, nil)
	}
}

func (f *Fold) reviewBudgets(s *subject, grant *Grant) {
	a, settings := s.Account, f.policy.For(s.Tenant)
	a.Balance.Seq++
	standings := a.Balance.Standings(settings, f.now())
	var worst *Standing
	for i := range standings {
		st := &standings[i]
		if !st.End.IsZero() {
			s.Wake = min(s.Wake, st.End.UnixMilli())
		}
		if st.Remaining() == 0 && (worst == nil || st.End.IsZero() || !worst.End.IsZero() && st.End.After(worst.End)) {
			worst = st
		}
	}
	f.command(s, worst, grant)
	f.budgetAlerts(s, standings)

	f.balances[s.Key()] = &a.Balance
	if round := f.clock / republishMillis; len(standings) > 0 || a.Latest != nil {
		if a.Latest != nil && !a.Latest.Shadow && a.Republished < round {
			f.out.Stops = append(f.out.Stops, a.Latest)
		}
		a.Republished, s.Wake = round, min(s.Wake, (round+1)*republishMillis)
	}
}

// command keeps one stop in force for as long as any budget is exhausted: that of the last to reset.
func (f *Fold) command(s *subject, worst *Standing, grant *Grant) {
	a, settings := s.Account, f.policy.For(s.Tenant)
	cause := ""
	if worst != nil {
		cause = fmt.Sprint(worst.Budget.Reset, " ", worst.Start.Unix(), " ", worst.Limit, " ", settings.Enforce)
	}
	if cause == a.Cause {
		return
	}
	if a.Cause != "" {
		ended := !a.Latest.Until.IsZero() && !f.now().Before(a.Latest.Until)
		if !ended {
			a.Eased++
		}
		if !a.Latest.Shadow && (worst == nil || !settings.Enforce) {
			c := f.accountCommand(s, events.Resume, events.LimitRaised, a.Latest.ID)
			if ended {
				c.Reason = events.NewWindow
			} else if grant != nil {
				c.Reason, c.By, c.Why = events.Operator, grant.By, grant.Why
			}
			f.publish(s, c)
		}
	}
	if a.Cause = cause; worst == nil {
		return
	}
	c := f.accountCommand(s, events.Stop, events.BudgetExhausted, cause+" "+strconv.FormatInt(a.Eased, 10))
	c.Limit, c.Total, c.Until = worst.Limit.Number(), worst.Spent.Number(), worst.End
	c.Message = "This run has been stopped. Its budget is spent. Retrying will not help. Call no more tools: report what was done and what is left."
	if settings.Enforce {
		c.AllowFinalResponse = new(settings.AllowFinalResponse)
	} else {
		c.Action, c.Would, c.Shadow = events.Observe, events.Stop, true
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
	a := s.Account
	a.Balance.Seq++
	c.Seq, a.Latest, a.Republished = a.Balance.Seq, c, f.clock/republishMillis
	if f.out.Control = append(f.out.Control, events.Control{Command: c}); !c.Shadow {
		f.out.Stops = append(f.out.Stops, c)
	}
}

func (f *Fold) budgetAlerts(s *subject, standings []Standing) {
	due := map[string]bool{}
	for _, st := range standings {
		for _, share := range append(slices.Clone(st.Budget.WarnAt), 1) {
			if st.Remaining() > 0 && (share == 1 || float64(st.Spent) < share*float64(st.Limit)) {
				continue
			}
			cause := fmt.Sprint(st.Budget.Reset, " ", st.Start.Unix(), " ", share)
			if due[cause] = true; s.Open[cause] == nil {
				f.fire(s, cause, &incident{Alert: budgetAlert(s, st, share), Ends: st.End}, cause, st.Limit.String(), strconv.FormatInt(s.Account.Eased, 10))
			}
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(s.Open)) {
		if in := s.Open[cause]; !due[cause] && in.Quiet == 0 {
			if in.Ends.IsZero() || f.now().Before(in.Ends) {
				s.Account.Eased++
			}
			f.resolve(s, cause)
		}
	}
}

func budgetAlert(s *subject, st Standing, share float64) events.Alert {
	who := fmt.Sprintf("Tenant %s", s.Tenant)
	if s.KeyID != "" {
		who = fmt.Sprintf("Key %s of tenant %s", s.KeyID, s.Tenant)
	}
	span := cmp.Or(map[policy.Reset]string{policy.Never: "total"}[st.Budget.Reset], string(st.Budget.Reset))
	alert := events.Alert{
		Name: events.AlertBudgetExhausted, Severity: events.Critical,
		Summary: fmt.Sprintf("%s has spent %s of its %s budget of %s.", who, st.Spent.USD(), span, st.Limit.USD()),
		Figures: map[string]events.Number{"spent_usd": st.Spent.Number(), "limit_usd": st.Limit.Number()},
	}
	if share < 1 {
		alert.Name, alert.Severity = events.AlertBudgetWarning, events.Warning
		alert.Figures["warn_at"] = events.Number(strconv.FormatFloat(share, 'f', -1, 64))
	}
	return alert
}
