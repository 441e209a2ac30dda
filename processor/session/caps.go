package session

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

const dayMillis = 24 * 60 * 60 * 1000

// response is the most that any usage record has reported for one response_id.
type response struct {
	id                 uint64
	cost, byok, tokens int64
}

// charge adds a usage record to the session's totals.
func (f *Folder) charge() {
	s, e := f.s, f.e
	added := f.price()
	first := true
	if e.ResponseID != "" {
		added.id = xxhash.Sum64String(e.ResponseID)
		if i := slices.IndexFunc(s.responses, func(r response) bool { return r.id == added.id }); i >= 0 {
			seen := &s.responses[i]
			added.cost, added.tokens = max(0, added.cost-seen.cost), max(0, added.tokens-seen.tokens)
			added.byok = min(added.cost, max(0, added.byok-seen.byok))
			*seen = response{seen.id, seen.cost + added.cost, seen.byok + added.byok, seen.tokens + added.tokens}
			first = false
		} else {
			s.responses = push(s.responses, added, keepResponses)
		}
	}
	s.cost.add(added.cost, first)
	s.tokens.add(added.tokens, first)
	f.out.Spend, f.out.BYOKSpend = events.Money(added.cost), events.Money(added.byok)
}

func (f *Folder) price() response {
	charge := f.settings.Charge(f.e)
	if charge.Estimated {
		f.out.Unpriced, f.s.estimated = true, true
	}
	return response{cost: int64(charge.Cost), byok: int64(charge.BYOK), tokens: charge.Tokens}
}

func (m *meter) add(amount int64, newStep bool) {
	m.total = events.Sum(m.total, amount)
	if newStep {
		m.prior, m.last = m.last, 0
	}
	m.last = events.Sum(m.last, amount)
}

// next expects a step to grow as much as the last one did, since each resends the history.
func (m *meter) next() int64 {
	if m.prior == 0 {
		return m.last
	}
	return events.Sum(m.last, max(0, m.last-m.prior))
}

func (f *Folder) rollDay() {
	day := f.clock / dayMillis
	if day > f.s.day && f.s.day != 0 && f.settings.MaxCostWindow == policy.PerDay {
		f.newCostWindow(events.NewWindow)
	}
	f.s.day = day
}

func (f *Folder) newCostWindow(reason events.Reason) {
	s := f.s
	s.cost.base, s.granted, s.capWarnings = s.cost.total, 0, 0
	if s.stop != nil && s.stop.reason == events.MaxCost {
		f.lift(&s.stop, "", reason)
	}
}

func (f *Folder) countAgent(a *agent) {
	if id := agentHash(a.id); a.id != "" && f.s.subAgents.len() < policy.MaxAgentsLimit && !f.s.subAgents.has(id) {
		f.s.subAgents.push(id, policy.MaxAgentsLimit)
	}
}

// capSet has two bits for each cap: warned of, and reached in shadow mode.
type capSet uint8

func (f *Folder) checkCaps(a *agent) {
	s, set := f.s, f.settings
	if set.MaxCost > 0 {
		f.checkCap(events.MaxCost, int64(events.Sum(set.MaxCost, s.granted)), s.cost.total-s.cost.base, s.cost.next(), &s.capWarnings, 0)
	}
	f.checkCap(events.MaxTotalTokens, set.MaxTotalTokens, s.tokens.total-s.tokens.base, s.tokens.next(), &s.capWarnings, 1)
	f.checkCap(events.MaxAgents, set.MaxAgents, int64(s.subAgents.len()), 1, &s.capWarnings, 2)
	if a.stop == nil {
		f.checkCap(events.MaxSteps, set.MaxSteps, a.turnSteps, 1, &a.capWarnings, 3)
	}
}

func (f *Folder) checkCap(reason events.Reason, limit, total, next int64, said *capSet, slot uint) {
	if limit == 0 || total == 0 || events.Sum(total, next) < limit {
		return
	}
	v := verdict{action: observe, scope: events.ScopeSession, reason: reason, limit: limit, total: total, shadow: !f.settings.Enforce}
	bit := capSet(1) << (2 * slot)
	if total >= limit {
		v.action, bit = stop, bit<<1
	}
	if reason == events.MaxSteps {
		v.scope = f.agentScope()
	}
	if reason == events.MaxCost && v.action == stop && f.settings.MaxCostWindow == policy.PerDay {
		v.until = (f.s.day + 1) * dayMillis
	}
	if v.action == stop && !v.shadow {
		f.propose(v)
	} else if *said&bit == 0 && f.propose(v) {
		*said |= bit
	}
}
