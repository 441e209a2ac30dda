package ledger

import (
	"cmp"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
)

// outbox holds the usage that Kafka does not have yet. None is ever dropped. While Kafka is away, what
// does not fit the buffer is added up by session and model, and past that by key and model.
type outbox struct {
	sending int       // charges that the emitter has
	backlog []*Charge // those that wait for it, in order
	// merging holds the charges of the backlog that may still grow, because Kafka cannot have them.
	merging map[mergeKey]*Charge
}

type mergeKey struct {
	pool                     *pool
	session, provider, model string
	estimated                bool
}

// dispatch sends a charge that has just been settled, or else holds it back.
func (l *Ledger) dispatch(c *Charge) {
	if len(l.backlog) == 0 && l.send(c) {
		return
	}
	key := mergeKey{pool: c.pool, session: c.usage.SessionID, provider: c.usage.Provider, model: c.usage.Model, estimated: c.priced.Estimated}
	if l.merging[key] == nil && len(l.merging) >= l.config.Buffer {
		key.session = events.Unattached + c.pool.id.KeyID
		unattached := *c.usage
		unattached.SessionID = key.session
		c.usage = &unattached
	}
	if earlier := l.merging[key]; earlier != nil && earlier.absorb(c) {
		c.pool.charges--
		l.note(entry{ID: earlier.usage.ID, Usage: earlier.usage, Absorbs: c.usage.ID})
		return
	}
	l.merging[key] = c
	l.backlog = append(l.backlog, c)
	l.note(entry{ID: c.usage.ID, Usage: c.usage})
}

// absorb adds another charge to this one, unless the sum would be more than one event may hold. The
// sum states its cost, since prices depend on each request's size.
func (c *Charge) absorb(other *Charge) bool {
	if len(c.priced.OtherModels)+len(other.priced.OtherModels) > 0 {
		return false // a sum has one model, and each model's budgets must get their part
	}
	a, b := c.usage, other.usage
	priced := c.priced
	priced.Cost = events.Sum(priced.Cost, other.priced.Cost)
	priced.BYOK = events.Sum(priced.BYOK, other.priced.BYOK)
	sum := &events.Event{
		Type: events.Usage, ID: a.ID, SessionID: a.SessionID, AgentID: a.AgentID, Tenant: a.Tenant, KeyID: a.KeyID, Step: a.Step, Time: b.Time,
		Provider:         a.Provider,
		Model:            a.Model,
		InputTokens:      a.InputTokens + b.InputTokens,
		OutputTokens:     a.OutputTokens + b.OutputTokens,
		CacheReadTokens:  a.CacheReadTokens + b.CacheReadTokens,
		CacheWriteTokens: a.CacheWriteTokens + b.CacheWriteTokens,
		Requests:         max(1, a.Requests) + max(1, b.Requests),
		Cost:             new(priced.Cost - priced.BYOK),
		Estimated:        priced.Estimated,
	}
	if priced.BYOK > 0 {
		sum.BYOK = true
		sum.UpstreamCost = new(priced.BYOK)
	}
	tokens := max(sum.InputTokens, sum.OutputTokens, sum.CacheReadTokens+sum.CacheWriteTokens)
	if priced.Cost > events.MaxAmount || tokens > events.MaxTokens || sum.Requests > events.MaxCount {
		return false
	}
	c.usage = sum
	c.priced = priced
	return true
}

// send hands a charge to the emitter, and reports whether there was room.
func (l *Ledger) send(c *Charge) bool {
	if l.sending >= l.config.Buffer {
		return false
	}
	sent := cmp.Or(c.sent, l.config.Now())
	l.note(entry{ID: c.usage.ID, Usage: c.usage, Sent: sent})
	err := l.config.Emit(c.usage, func(at emitter.Position, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sending--
		if err != nil {
			l.backlog = append(l.backlog, c)
		} else {
			l.land(c, at)
		}
	})
	if err != nil {
		return false
	}
	c.sent = sent
	l.sending++
	return true
}

// sendBacklog sends what there is room for.
func (l *Ledger) sendBacklog() {
	before := len(l.backlog)
	for len(l.backlog) > 0 && l.send(l.backlog[0]) {
		l.backlog[0] = nil
		l.backlog = l.backlog[1:]
	}
	if len(l.backlog) == before {
		return
	}
	for key, c := range l.merging {
		if !c.sent.IsZero() {
			delete(l.merging, key)
		}
	}
}
