package runtime

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A gateway is a real ledger with a real journal. Its callers, its emitter and its feed are simulated.
type gateway struct {
	*market
	ledger *ledger.Ledger // nil while it is dead
	dir    string
	wakeAt time.Time

	calls    []*call
	emitting []emission
	read     int64 // of the balances topic

	// A confirmation waits for the checkpoints of each input in turn.
	mark     *ledger.Mark
	awaited  map[*partitionLog]int64
	toAwait  []string
	maintain time.Time
}

type call struct {
	usage  events.Event
	least  events.Money
	ticket *ledger.Ticket
	charge *ledger.Charge
	until  time.Time // when it gives up waiting, or its reply ends
}

type emission struct {
	usage *events.Event
	done  func(emitter.Position, error)
}

func (g *gateway) start() {
	*g = gateway{market: g.market, dir: g.dir}
	emit := func(usage *events.Event, done func(emitter.Position, error)) error {
		g.emitting = append(g.emitting, emission{usage, done})
		return nil
	}
	var err error
	g.ledger, err = ledger.Open(ledger.Config{Dir: g.dir, Buffer: 3, Emit: emit, Log: hclog.NewNullLogger(), Now: func() time.Time { return g.now }})
	g.must(err)
	g.ledger.SetPolicy(g.policy)
	g.ledger.Recover(g.landed)
}

// kill leaves the journal as it is at this moment.
func (g *gateway) kill() {
	left := g.t.TempDir()
	g.must(os.CopyFS(left, os.DirFS(g.dir)))
	g.must(g.ledger.Close())
	g.ledger = nil
	g.dir = left
	for _, c := range g.calls {
		if c.charge != nil {
			g.charged += c.least / 2 // its estimate
			g.counts["request lost in a crash"]++
		}
	}
}

func (g *gateway) turn() {
	if g.ledger == nil || g.now.Before(g.wakeAt) {
		return
	}
	g.serveCallers()
	g.emit()
	if !g.chance("late balance", 30) {
		g.readBalances()
	}
	for _, claim := range g.ledger.Claims() {
		_, _ = g.network().Append(g.t.Context(), g.topics.Totals, 0, []stream.Record{claim.Record()}) // the ledger sends it again
	}
	if g.now.After(g.maintain) {
		g.maintain = g.now.Add(time.Second)
		g.ledger.Tick()
	}
	g.confirm()
	for _, c := range g.calls {
		g.advanceIfDecided(c)
	}
}

// network is a connection that loses, delays and repeats writes.
func (g *gateway) network() *client {
	return &client{world: g.world, yield: func(struct{}) bool { return true }}
}

func (g *gateway) serveCallers() {
	if len(g.calls) < g.callers && g.rand.IntN(2) == 0 {
		g.calls = append(g.calls, g.newCall())
	}
	g.calls = slices.DeleteFunc(g.calls, g.advance)
}

func (g *gateway) newCall() *call {
	g.requests++
	id := fmt.Sprint("r", g.requests)
	c := &call{least: events.Money(2+g.rand.IntN(8)) * cent, until: g.now.Add(5 * time.Second)}
	c.usage = events.Event{Type: events.Usage, ID: id, SessionID: id, Step: "1", Tenant: "acme", KeyID: fmt.Sprint("k", g.rand.IntN(2))}
	var models []string
	if g.company {
		c.usage.KeyID, c.usage.Model, models = g.companyCall()
	}
	estimate := c.usage
	estimate.Cost = new(c.least / 2)
	most := c.least
	if g.rand.IntN(8) == 0 {
		most *= 5
	}
	c.ticket = g.ledger.Queue(ledger.Request{Estimate: &estimate, Models: models, Least: c.least, Most: most})
	g.advanceIfDecided(c)
	return c
}

// advanceIfDecided sends a request upstream in the moment that it is admitted.
func (g *gateway) advanceIfDecided(c *call) {
	if c.ticket == nil {
		return
	}
	select {
	case <-c.ticket.Decided:
		g.collect(c)
	default:
	}
}

func (g *gateway) collect(c *call) {
	charge, err := g.ledger.Collect(c.ticket)
	c.ticket = nil
	if err != nil {
		g.counts["refusal"]++
		return
	}
	c.charge = charge
	if g.ledger.Status().Overdrawn > 0 {
		g.counts["overdraft"]++
	}
	c.usage.Cost = new(charge.Reserved())
	if g.rand.IntN(4) == 0 {
		*c.usage.Cost /= 3
	}
	c.until = g.now.Add(time.Duration(g.rand.IntN(3000)) * time.Millisecond)
	g.bill(c.usage.KeyID, c.usage.Model, *c.usage.Cost)
}

// advance reports whether a call is over.
func (g *gateway) advance(c *call) bool {
	g.advanceIfDecided(c)
	switch {
	case c.ticket == nil && c.charge == nil:
		return true
	case g.now.Before(c.until):
		return false
	case c.ticket != nil:
		g.collect(c)
		return false
	}
	if g.rand.IntN(12) == 0 {
		*c.usage.Cost /= 4 // an estimate, below the bill
		g.ledger.SettleEstimate(c.charge, &c.usage)
		g.counts["reply unaccounted for"]++
	} else {
		g.ledger.Settle(c.charge, &c.usage)
	}
	g.charged += *c.usage.Cost
	return true
}

func (g *gateway) emit() {
	for len(g.emitting) > 0 && !g.chance("late usage", 50) {
		e := g.emitting[0]
		record, err := emitter.Record(e.usage)
		g.must(err)
		home := stream.Home(e.usage.SessionID, homes)
		offset, err := g.network().Append(g.t.Context(), g.topics.Events, home, []stream.Record{record})
		if err != nil {
			return
		}
		g.landed[e.usage.ID] = true
		g.emitting = g.emitting[1:]
		e.done(emitter.Position{Partition: home, Offset: offset}, nil)
	}
}

func (g *gateway) readBalances() {
	for _, record := range g.logs[g.topics.Balances][0].Records[g.read:] {
		g.read++
		g.ledger.Apply(g.balance(record))
	}
}

// confirm does what the feed does with questions.Asker.Settle.
func (g *gateway) confirm() {
	if g.mark == nil {
		mark, due := g.ledger.Mark(g.now.Add(-5 * time.Second))
		if !due {
			return
		}
		g.mark = &mark
		g.toAwait = []string{g.topics.Events, g.topics.Totals}
	}
	for log, end := range g.awaited {
		if g.durable[log] < end {
			return
		}
	}
	g.awaited = map[*partitionLog]int64{}
	if len(g.toAwait) > 0 {
		for _, log := range g.logs[g.toAwait[0]] {
			g.awaited[log] = log.end()
		}
		g.toAwait = g.toAwait[1:]
		return
	}
	g.readBalances()
	g.ledger.Confirm(*g.mark)
	g.mark = nil
}

// balance decodes a record of the balances topic once, however many gateways read it.
func (m *market) balance(record stream.Record) *escrow.Balance {
	if m.decoded[record.Offset] == nil {
		b, err := escrow.DecodeBalance(record.Value)
		m.must(err)
		m.decoded[record.Offset] = b
	}
	return m.decoded[record.Offset]
}
