package runtime

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

var (
	markets     = flag.Int("markets", usually(30, 150), "schedules of gateways to simulate")
	firstMarket = flag.Uint64("first-market", 0, "the seed of the first")
)

const (
	cent         = events.Dollar / 100
	tenantLimit  = 240 * cent // for ever
	marketPolicy = `budgets:
  - {key_id: "*", limit_usd: 100, limit_reset: daily}
  - {key_id: "k*", limit_usd: 0.70, limit_reset: daily}
  - {key_id: "k1*", limit_usd: 0.50, limit_reset: daily}
  - {limit_usd: 2.40}`
)

// dailyLimit is what the policy's globs come to.
func dailyLimit(key string) events.Money {
	if strings.HasPrefix(key, "k1") {
		return 50 * cent
	}
	return 70 * cent
}

// A market is gateways that spend two keys of one tenant across a midnight, and the provider's bill.
type market struct {
	*world
	seed     uint64
	policy   *policy.Policy
	gateways []*gateway
	callers  int // of each gateway
	requests int
	landed   map[string]bool
	decoded  map[int64]*escrow.Balance

	billed map[string]events.Money // by key, by key and day, and in all under ""
	// wrongBy is how far a broker's clock jumps now and then. It is 0 in half of the markets.
	wrongBy time.Duration
	// slowEvents is set if instead the brokers of the events topic are a day behind throughout.
	slowEvents bool
	// company is set in a market that has the companyPolicy.
	company bool
	// charged is what the tenant's balance must come to.
	charged events.Money
}

func newMarket(t *testing.T, seed uint64, log *admin.Log) *market {
	m := &market{world: newWorld(t, seed), seed: seed, callers: 4,
		landed: map[string]bool{}, decoded: map[int64]*escrow.Balance{}, billed: map[string]events.Money{}}
	m.now = time.Date(2026, 11, 12, 23, 59, 20+m.rand.IntN(35), 0, time.UTC)
	if seed%2 == 1 {
		m.wrongBy = []time.Duration{24, -24, 50 * 24}[m.rand.IntN(3)] * time.Hour
		m.clockError = map[*partitionLog]time.Duration{}
	}
	if seed%4 == 1 {
		m.now = m.now.Add(-12 * time.Hour) // with no midnight there are two windows, and the keys' limits come first
	}
	if seed%8 == 5 {
		m.slowEvents = true
		m.wrongBy = -24 * time.Hour
	}
	m.longestTurn = 40 * time.Millisecond
	m.longestFetch = 60
	m.fixedAdmin = log
	m.policy = log.Latest().Policy
	for range 1 + m.rand.IntN(4) {
		g := &gateway{market: m, dir: t.TempDir()}
		g.start()
		m.gateways = append(m.gateways, g)
	}
	return m
}

// bill is the provider's, for a request that it has just been sent.
func (m *market) bill(key, model string, cost events.Money) {
	if m.company {
		m.billCompany(key, model, cost)
		return
	}
	day := key + m.now.Format(" on 2 January")
	m.billed[day] += cost
	m.billed[key] += cost
	m.billed[""] += cost
	overdraft := m.policy.For("acme").OutageOverdraft * events.Money(len(m.gateways))
	passed := m.billed[day] > dailyLimit(key)+overdraft
	if m.wrongBy != 0 {
		passed = m.billed[key] > dailyLimit(key)*events.Money(m.daysShown())
	}
	if passed || m.billed[""] > tenantLimit+overdraft {
		m.t.Fatalf("the promise is broken by schedule %d: the provider has billed %v", m.seed, m.billed)
	}
}

// daysShown counts the days on which the brokers have appended the folds' input.
func (m *market) daysShown() int {
	days := map[int64]bool{}
	for _, log := range slices.Concat(m.logs[m.topics.Events], m.logs[m.topics.Totals]) {
		for _, r := range log.Records {
			days[r.Time/(24*time.Hour).Milliseconds()] = true
		}
	}
	return len(days)
}

// jumpClocks makes the clock of a broker wrong, or all of them right.
func (m *market) jumpClocks() {
	switch lot := m.rand.IntN(400); {
	case m.wrongBy == 0:
	case m.slowEvents:
		for _, log := range m.logs[m.topics.Events] {
			m.clockError[log] = m.wrongBy
		}
	case lot < 2:
		m.clockError[m.logs[m.topics.Totals][0]] = m.wrongBy
		m.counts["clock jump"]++
	case lot < 3:
		m.clockError[m.logs[m.topics.Events][m.rand.IntN(homes)]] = m.wrongBy
	case lot < 8:
		clear(m.clockError)
	}
}

func (m *market) turnGateways() {
	m.inputAt = m.now.UnixMilli()
	for _, g := range m.gateways {
		g.turn()
	}
}

// suffer has gateways die, return and pause, while the processors stumble.
func (m *market) suffer(nodes []*node) {
	m.faulty = true
	for turn := range 4000 {
		// Processors that stumbled all the time would never let a gateway get going.
		if actors := slices.Concat(nodes[0].actors, nodes[1].actors); turn%8 == 0 || len(actors) == 0 {
			m.stumble(nodes)
		} else {
			m.turn(actors[m.rand.IntN(len(actors))])
		}
		g := m.gateways[m.rand.IntN(len(m.gateways))]
		switch lot := m.rand.IntN(2000); {
		case lot < 3 && g.ledger != nil:
			g.kill()
		case lot < 15 && g.ledger == nil:
			g.start()
		case lot == 1999:
			g.wakeAt = m.now.Add(time.Duration(m.rand.IntN(45)) * time.Second)
			m.counts["paused gateway"]++
		}
		m.jumpClocks()
		if turn%3 == 0 {
			m.turnGateways()
		}
	}
	m.faulty = false
	clear(m.clockError)
	nodes[0].crash()
	for _, land := range m.late {
		land()
	}
}

// runUntil runs one processor and the gateways, with no faults.
func (m *market) runUntil(n *node, what string, done func() bool) {
	for turns := 0; !done(); turns++ {
		if turns > 20_000 {
			m.t.Fatalf("schedule %d never comes to %s", m.seed, what)
		}
		a := n.actors[turns%len(n.actors)]
		a.asleep = 0
		m.turn(a)
		m.turnGateways()
	}
}

// finish has every gateway return, pay what it owes and leave.
func (m *market) finish(n *node) {
	n.ownAll()
	m.callers = 0
	for _, g := range m.gateways {
		if g.ledger == nil {
			g.start()
		}
		g.wakeAt = time.Time{}
		g.ledger.Leave()
	}
	m.runUntil(n, "rest", func() bool {
		return !slices.ContainsFunc(m.gateways, func(g *gateway) bool {
			status := g.ledger.Status()
			return len(g.calls) > 0 || status.Err != nil || status.Buffered > 0 || g.ledger.Holding()
		})
	})
	m.runUntil(n, "the end of every allowance", func() bool {
		for b := range m.balances().Lending() {
			for _, allowance := range b.Allowances {
				if allowance.Held() > 0 && !allowance.Ended {
					return false
				}
			}
		}
		return true
	})
	for _, g := range m.gateways {
		m.must(g.ledger.Close())
	}
}

func (m *market) balances() *fleet.Balances {
	var latest fleet.Balances
	for _, record := range m.logs[m.topics.Balances][0].Records {
		latest.Put(m.balance(record))
	}
	return &latest
}

func installed(t *testing.T, text string) *admin.Log {
	w := newWorld(t, 0)
	p, err := policy.Parse("policy", text)
	w.must(err)
	log := w.admin()
	w.must(log.Install(t.Context(), p, "test", ""))
	return log
}

// play runs the market to its end, and adds what happened in it to some counts.
func (m *market) play(counts map[string]int) {
	nodes := []*node{m.addNode(), m.addNode()}
	nodes[0].ownAll()
	m.suffer(nodes)
	m.finish(nodes[1])
	m.close()
	// A jump that ends every session also ends what they know of events that come twice.
	mayCountTwice := m.wrongBy > m.policy.For("acme").SessionTTL
	if counted := m.balances().Of(events.Account{Tenant: "acme"}).Lifetime(); counted < m.charged || counted > m.charged && !mayCountTwice {
		m.t.Fatalf("the promise is broken by schedule %d: the gateways charged $%s, and the fold counted $%s", m.seed, m.charged, counted)
	}
	for what, n := range m.counts {
		counts[what] += n
	}
}

func TestSimulatedGatewaysKeepToOneLimit(t *testing.T) {
	if testing.Short() {
		*markets = 5
	}
	strict := installed(t, marketPolicy)
	lenient := installed(t, marketPolicy+"\noutage_overdraft_usd: 0.15")

	counts := map[string]int{}
	for seed := *firstMarket; seed < *firstMarket+uint64(*markets); seed++ {
		log := strict
		if seed%4 == 2 {
			log = lenient
		}
		m := newMarket(t, seed, log)
		m.play(counts)
		for day, billed := range m.billed {
			if strings.Contains(day, " on ") && billed >= dailyLimit(day)*9/10 {
				counts["limit reached"]++
			}
		}
	}
	t.Log(counts)
	for _, what := range []string{"limit reached", "refusal", "overdraft", "request lost in a crash", "reply unaccounted for", "clock jump", "paused gateway", "crash", "late write", "repeated write"} {
		if counts[what] < *markets/4 {
			t.Errorf("%s happened only %d times", what, counts[what])
		}
	}
}

func TestSimulationCatchesBrokenEscrow(t *testing.T) {
	const ledger = "../../clients/gateway/ledger/"
	expectBroken(t, "TestSimulatedGatewaysKeepToOneLimit", map[string][]string{
		"the fold forgets what others hold":            {"../fold/fleet/escrow.go", "standing.Lendable()-others)", "standing.Lendable()-others*0)"},
		"what is unaccounted for is lent again":        {"../fold/fleet/escrow.go", "c.Gateway, c.Unaccounted, f.clock)", "c.Gateway, 0, f.clock)"},
		"a window that comes again is empty":           {"../fold/fleet/window.go", "f.keepWindow(s, reset, former)", ""},
		"what is past a limit counts nowhere else":     {"../fold/fleet/window.go", "if p.budget != nil {\n", "if false {\n"},
		"counted spend frees its allowance":            {ledger + "charge.go", "p.allowance.counted += c.cost()", ""},
		"a lost request holds only what it is charged": {ledger + "charge.go", "lost.Unaccounted = c.reserved - cost", ""},
	})
}
