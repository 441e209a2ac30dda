package session

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

const dayMillis = 24 * 60 * 60 * 1000

// charge adds a usage record to the session's totals.
func (f *Folder) charge() {
	s, e := f.s, f.e
	added := f.price()
	first := true
	if e.ResponseID != "" {
		added, first = s.responses.add(xxhash.Sum64String(e.ResponseID), added, s.keep(keepResponses, responsesPerSubAgent))
	}
	if !first {
		f.out.OtherModels = nil
		f.out.Tokens = f.out.Tokens.Last(added.tokens)
	}
	s.cost.add(added.cost, first)
	if f.settings.MaxUnattendedCost > 0 {
		s.unattended.cost = events.Sum(s.unattended.cost, events.Money(added.cost))
	}
	s.tokens.add(added.tokens, first)
	f.out.Spend = events.Money(added.cost)
	f.out.BYOKSpend = events.Money(added.byok)
}

func (f *Folder) price() amounts {
	var at time.Time
	if f.at != 0 {
		at = time.UnixMilli(f.at)
	}
	charge := f.settings.ChargeAt(f.e, at)
	f.s.estimated = f.s.estimated || charge.Estimated
	f.s.models.use(f.e.Model)
	for _, share := range charge.OtherModels {
		f.s.models.useBeside(share.Model)
	}
	f.out.Estimated = charge.Estimated
	f.out.Unpriced = charge.Unpriced
	f.out.UnpricedModel = charge.UnpricedModel
	f.out.Unreported = charge.Unreported
	f.out.OtherModels = charge.OtherModels
	f.out.Tokens = charge.TokenCounts
	return amounts{cost: int64(charge.Cost), byok: int64(charge.BYOK), tokens: charge.Tokens}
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
	s.cost.base = s.cost.total
	s.granted = 0
	s.capWarnings = 0
	s.costWarned = false
	if s.stop != nil && s.stop.reason == events.MaxCost && s.stop.rule != events.UnattendedCost {
		f.lift(&s.stop, "", reason)
	}
}

func (f *Folder) countAgent() {
	if f.agent.id != "" && f.s.subAgents.Len() < policy.MaxAgentsLimit {
		f.s.subAgents.Add(agentHash(f.agent.id), policy.MaxAgentsLimit)
	}
}

// capSet has two bits for each cap: warned of, and reached in shadow mode.
type capSet uint8

// The first bit of each cap.
const (
	costCap capSet = 1 << (2 * iota)
	tokenCap
	agentCap
	stepCap
)

// gauge is where a session stands against a cap.
type gauge struct {
	reason events.Reason
	rule   string
	bit    capSet
	limit  int64
	total  int64
	next   int64 // what the next step is expected to add
}

func (f *Folder) checkCaps() {
	s, a, settings := f.s, f.agent, f.settings
	if settings.MaxCost > 0 {
		limit := int64(events.Sum(settings.MaxCost, s.granted))
		g := gauge{reason: events.MaxCost, bit: costCap, limit: limit, total: s.cost.total - s.cost.base, next: s.cost.next()}
		f.checkCost(g, &s.costWarned)
	}
	if u := &s.unattended; settings.MaxUnattendedCost > 0 {
		limit := int64(events.Sum(settings.MaxUnattendedCost, u.granted))
		g := gauge{reason: events.MaxCost, rule: events.UnattendedCost, bit: costCap, limit: limit, total: int64(u.cost), next: s.cost.next()}
		f.checkCost(g, &u.warned)
	}
	if settings.MaxTotalTokens > 0 {
		f.checkCap(gauge{reason: events.MaxTotalTokens, bit: tokenCap, limit: settings.MaxTotalTokens, total: s.tokens.total - s.tokens.base, next: s.tokens.next()})
	}
	if settings.MaxAgents > 0 {
		f.checkCap(gauge{reason: events.MaxAgents, bit: agentCap, limit: settings.MaxAgents, total: int64(s.subAgents.Len()), next: 1})
	}
	if s.roster.overflowed() {
		total := int64(s.roster.subAgents() + s.roster.retired.Len())
		f.checkCap(gauge{reason: events.MaxAgents, bit: agentCap, limit: policy.MaxAgentsLimit, total: total})
	}
	if settings.MaxSteps > 0 && a.stop == nil {
		f.checkCap(gauge{reason: events.MaxSteps, bit: stepCap, limit: settings.MaxSteps, total: a.turnSteps, next: 1})
	}
}

// isNear reports whether the next step is expected to reach the limit.
func (g *gauge) isNear() bool { return g.total > 0 && events.Sum(g.total, g.next) >= g.limit }

func (f *Folder) warning(g *gauge) verdict {
	return verdict{action: observe, scope: events.ScopeSession, reason: g.reason, rule: g.rule, limit: g.limit, total: g.total, shadow: !f.settings.Enforce}
}

// checkCost also warns once well ahead, since a person needs more than a step in which to act.
func (f *Folder) checkCost(g gauge, warned *bool) {
	share := f.settings.WarnCostAt
	switch {
	case g.isNear():
		f.checkCap(g)
		*warned = true
	case !*warned && share > 0 && float64(g.total) >= share*float64(g.limit):
		v := f.warning(&g)
		v.help = headsUp
		*warned = f.propose(v)
	}
}

func (f *Folder) checkCap(g gauge) {
	if !g.isNear() {
		return
	}
	v := f.warning(&g)
	said := &f.s.capWarnings
	if g.reason == events.MaxSteps {
		v.scope = f.agent.scope()
		said = &f.agent.capWarnings
	}
	if g.rule == events.UnattendedCost {
		said = &f.s.unattended.capWarnings
	}
	if g.total >= g.limit {
		v.action = stop
		g.bit <<= 1
	}
	if g.reason == events.MaxCost && g.rule == "" && v.action == stop && f.settings.MaxCostWindow == policy.PerDay {
		v.until = (f.s.day + 1) * dayMillis
	}
	if v.action == stop && !v.shadow {
		f.propose(v)
	} else if *said&g.bit == 0 && f.propose(v) {
		*said |= g.bit
	}
}
