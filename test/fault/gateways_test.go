package fault_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

const (
	callers = 24
	// The faults strike once so many answers are given, and every caller waits for another.
	answersBeforeFaults = 60
)

// gateways stand before one provider, whose own bill is what the limits are held to.
type gateways struct {
	f        *fleet
	model    *model.Model
	client   *http.Client
	addrs    [3]string
	machines [3]*machine
	current  atomic.Pointer[crowd]
}

func startGateways(f *fleet) *gateways {
	transport := &http.Transport{MaxIdleConnsPerHost: callers}
	f.t.Cleanup(transport.CloseIdleConnections)
	g := &gateways{f: f, client: &http.Client{Transport: transport}}
	g.model = model.Start(f.t, model.Options{Script: func(*model.Request) model.Reply { return g.current.Load().answer() }})

	config := fmt.Sprintf("upstream: {url: %s/v1}\nkeys:\n", g.model.URL)
	for _, r := range f.rounds {
		for key, secret := range r.tenant.secrets {
			config += fmt.Sprintf("  - {key_id: %s, tenant: %s, sha256: \"%x\"}\n", key, r.tenant.name, sha256.Sum256([]byte(secret)))
		}
	}
	path := rig.File(f.t, "gateway.yaml", config)
	for i := range g.machines {
		addr, err := child.FreeAddr()
		rig.Must(f.t, err)
		g.addrs[i] = addr
		g.machines[i] = f.startMachine("gateway", "--listen", addr, "--config", path)
	}
	return g
}

// stop ends the gateways, which then report all that they have spent.
func (g *gateways) stop() {
	for _, m := range g.machines {
		m.Stop()
	}
}

// A crowd is the callers of one round.
type crowd struct {
	release func()
	wait    func()

	released      chan struct{}
	answers, held atomic.Int64
}

// beginRound starts a round's callers, and returns when each has a request in flight. The provider
// holds those until the crowd's release.
func (g *gateways) beginRound(ctx context.Context, t *tenant) *crowd {
	c := &crowd{released: make(chan struct{})}
	c.release = sync.OnceFunc(func() { close(c.released) })
	g.current.Store(c)
	c.wait = g.call(ctx, t)
	g.f.t.Cleanup(c.release)
	rig.Eventually(g.f.t, "every caller to have a request in flight", func() bool { return c.held.Load() >= callers })
	return c
}

func (c *crowd) answer() model.Reply {
	if c.answers.Add(1) > answersBeforeFaults {
		c.held.Add(1)
		<-c.released
	}
	return model.Reply{Text: "Done.", OutputTokens: 1000}
}

// A caller repeats one request.
type caller struct {
	use
	tenant, secret, addr string
	streams              bool
}

// call starts the callers of a tenant, and returns a function that waits until each has been refused.
func (g *gateways) call(ctx context.Context, t *tenant) (wait func()) {
	var group sync.WaitGroup
	for i := range callers {
		c := caller{use: use{mainKey, mainModel}, tenant: t.name, addr: g.addrs[i%len(g.addrs)], streams: i%2 == 0}
		switch i / len(g.addrs) {
		case 0:
			c.key = otherKey
		case 1:
			c.model = otherModel
		}
		c.secret = t.secrets[c.key]
		group.Go(func() { g.drain(ctx, c) })
	}
	g.f.t.Cleanup(group.Wait)
	return group.Wait
}

// drain repeats a request until it is refused for want of credit. Like an SDK, it tries again
// after a 503 or a lost connection.
func (g *gateways) drain(ctx context.Context, c caller) {
	var status int
	var body string
	for ctx.Err() == nil {
		switch status, body = g.ask(ctx, c); status {
		case http.StatusOK:
		case http.StatusPaymentRequired:
			return
		case 0, http.StatusServiceUnavailable:
			time.Sleep(200 * time.Millisecond)
		default:
			g.f.t.Errorf("%s got status %d: %s", c.tenant, status, body)
			return
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		g.f.t.Errorf("a caller of %s at %s was never told that a limit is reached, but last %d: %s", c.tenant, c.addr, status, body)
	}
}

// ask sends a request whose prompt names the tenant and the key. The status is 0 if the connection failed.
func (g *gateways) ask(ctx context.Context, c caller) (status int, body string) {
	const request = `{"model":%q,"max_completion_tokens":1000,"stream":%t,"messages":[{"role":"user","content":"%s %s"}]}`
	text := fmt.Sprintf(request, c.model, c.streams, c.tenant, c.key)
	return rig.Post(ctx, g.client, "http://"+c.addr+"/v1/chat/completions", c.secret, text)
}
