package fault_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

// Each round has a tenant with one key, and callers that spend its limit at 0.8 cents a request.
const (
	roundTenantPrefix = "round-"
	limit             = 2 * events.Dollar
	callers           = 24
	// The faults strike once so many answers are given, and every caller waits for another.
	answersBeforeFaults = 60
)

func roundTenant(n int) string { return fmt.Sprint(roundTenantPrefix, n) }

// roundBudgets returns the lines of policy that limit each round: its key, or in one of five its tenant.
func roundBudgets(rounds int) string {
	text := "tenants:\n"
	for n := range rounds {
		key := "key_id: k, "
		if n%5 == 1 {
			key = ""
		}
		text += fmt.Sprintf("  %s: {budgets: [{%slimit_usd: %s}]}\n", roundTenant(n), key, limit)
	}
	return text
}

// gateways stand before one provider, whose own bill is what the limits are held to.
type gateways struct {
	f           *fleet
	model       *model.Model
	client      *http.Client
	config      string
	addrs, dirs [3]string
	processes   [3]*rig.Process

	crowds  []*crowd // by round
	current atomic.Pointer[crowd]
}

func startGateways(f *fleet, rounds int) *gateways {
	transport := &http.Transport{MaxIdleConnsPerHost: callers}
	f.t.Cleanup(transport.CloseIdleConnections)
	g := &gateways{f: f, client: &http.Client{Transport: transport}}
	g.model = model.Start(f.t, model.Options{Script: func(*model.Request) model.Reply { return g.current.Load().answer() }})

	config := fmt.Sprintf("upstream: {url: %s/v1}\nkeys:\n", g.model.URL)
	for n := range rounds {
		tenant := roundTenant(n)
		config += fmt.Sprintf("  - {key_id: k, tenant: %s, sha256: \"%x\"}\n", tenant, sha256.Sum256([]byte("secret-"+tenant)))
	}
	g.config = rig.File(f.t, "gateway.yaml", config)
	for i := range g.processes {
		addr, err := child.FreeAddr()
		rig.Must(f.t, err)
		g.addrs[i] = addr
		g.dirs[i] = f.t.TempDir()
		g.start(i)
	}
	return g
}

func (g *gateways) start(i int) {
	g.processes[i] = g.f.Start("gateway", "--listen", g.addrs[i], "--config", g.config, "--data-dir", g.dirs[i])
}

// stop ends the gateways, which then report all that they have spent.
func (g *gateways) stop() {
	for _, p := range g.processes {
		p.Stop()
	}
}

// A crowd is the callers of one round.
type crowd struct {
	tenant  string
	forgets bool
	release func()
	wait    func()

	released      chan struct{}
	answers, held atomic.Int64
}

// beginRound starts a round's callers, and returns when each has a request in flight. The provider
// holds those until the crowd's release.
func (g *gateways) beginRound(ctx context.Context, forgets bool) *crowd {
	t := g.f.t
	c := &crowd{tenant: roundTenant(len(g.crowds)), forgets: forgets, released: make(chan struct{})}
	c.release = sync.OnceFunc(func() { close(c.released) })
	g.crowds = append(g.crowds, c)
	g.current.Store(c)

	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() { g.drain(ctx, g.addrs[i%len(g.addrs)], c.tenant, i%2 == 0) })
	}
	c.wait = group.Wait
	t.Cleanup(c.wait)
	t.Cleanup(c.release)
	rig.Eventually(t, "every caller to have a request in flight", func() bool { return c.held.Load() >= callers })
	return c
}

func (c *crowd) answer() model.Reply {
	if c.answers.Add(1) > answersBeforeFaults {
		c.held.Add(1)
		<-c.released
	}
	return model.Reply{Text: "Done.", OutputTokens: 1000}
}

// drain repeats a request until it is refused for want of credit. Like an SDK, it tries again
// after a 503 or a lost connection.
func (g *gateways) drain(ctx context.Context, addr, tenant string, stream bool) {
	for ctx.Err() == nil {
		switch status, body := g.ask(ctx, addr, tenant, stream); status {
		case http.StatusOK:
		case http.StatusPaymentRequired:
			return
		case 0, http.StatusServiceUnavailable:
			time.Sleep(200 * time.Millisecond)
		default:
			g.f.t.Errorf("%s got status %d: %s", tenant, status, body)
			return
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		g.f.t.Errorf("a caller of %s was never told that the limit is reached", tenant)
	}
}

// ask sends a request whose prompt is the tenant's name. The status is 0 if the connection failed.
func (g *gateways) ask(ctx context.Context, addr, tenant string, stream bool) (status int, body string) {
	text := fmt.Sprintf(`{"model":"gpt-4.1","max_tokens":1000,"stream":%t,"messages":[{"role":"user","content":%q}]}`, stream, tenant)
	return rig.Post(ctx, g.client, "http://"+addr+"/v1/chat/completions", "secret-"+tenant, text)
}

// compare wants each round's bill between 90% and all of its limit. It must be charged exactly or,
// where a gateway lost requests, be covered by what is charged and what stays held.
func (g *gateways) compare() {
	t := g.f.t
	rig.Must(t, g.model.Err())
	billed := map[string]events.Money{}
	for _, request := range g.model.Requests() {
		billed[request.History[0].Text] += request.Cost
	}
	spent := g.sumByTenant("spent_usd", "spend", "--by", "tenant")
	held := g.sumByTenant("held_usd", "budget", "allowances")

	lowest := events.MaxMoney
	var highest events.Money
	for _, c := range g.crowds {
		bill := billed[c.tenant]
		lowest = min(lowest, bill)
		highest = max(highest, bill)
		accounted := spent[c.tenant] == bill || c.forgets && spent[c.tenant]+held[c.tenant] >= bill
		if bill > limit || bill < limit/10*9 || !accounted {
			t.Errorf("%s: of $%s, the provider billed $%s; $%s is charged and $%s held", c.tenant, limit, bill, spent[c.tenant], held[c.tenant])
		}
	}
	t.Logf("%d requests against %d limits of $%s were billed $%s to $%s", len(g.model.Requests()), len(g.crowds), limit, lowest, highest)
}

// sumByTenant adds up a field over the lines of JSON that a command prints.
func (g *gateways) sumByTenant(field string, args ...string) map[string]events.Money {
	sums := map[string]events.Money{}
	for line := range strings.Lines(g.f.Run(append(args, "--format", "json")...)) {
		amount, err := events.ParseMoney(gjson.Get(line, field).Raw)
		rig.Must(g.f.t, err)
		sums[gjson.Get(line, "tenant").String()] += amount
	}
	return sums
}
