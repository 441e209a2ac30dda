// Package careless_test sets real gateways between careless callers and a provider that does all
// that providers may, and judges by the provider's own bill.
package careless_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

const (
	mostSeeds   = 200
	seedsAtOnce = 8
	callers     = 6
)

// A tenant plays one seed, with two keys that share its limit.
type tenant struct {
	seed  uint64
	name  string
	limit events.Money
	// metered is set if the provider always gives the usage to one who waits for it.
	metered bool

	bill       atomic.Int64
	lastServed atomic.Int64 // when it last got anything but 503
	longWaits  atomic.Int64 // how many more replies may come long after their callers have gone
	unstated   atomic.Int64 // replies whose usage the provider kept to itself
}

func newTenant(seed uint64) *tenant {
	t := &tenant{seed: seed, name: fmt.Sprint("seed-", seed), metered: seed%2 == 0}
	t.limit = events.Money(2+rand.New(rand.NewPCG(seed, 0)).IntN(30)) * events.Dollar
	if rig.Full() && seed < 2 {
		t.longWaits.Store(5)
	}
	return t
}

type world struct {
	*rig.Rig
	t        *testing.T
	provider *provider
	gateways []string
	client   *http.Client
}

func newWorld(t *testing.T, tenants []*tenant) *world {
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	t.Cleanup(transport.CloseIdleConnections)
	w := &world{Rig: broker.Rig(t, topics.Layout{Partitions: 3}), t: t, provider: newProvider(t), client: &http.Client{Transport: transport}}
	policy := housePrices + "tenants:\n"
	config := "upstream: {url: " + w.provider.URL + "/v1}\nkeys:\n"
	for _, tenant := range tenants {
		policy += fmt.Sprintf("  %s: {budgets: [{limit_usd: %s}]}\n", tenant.name, tenant.limit)
		for _, key := range []string{"a", "b"} {
			config += fmt.Sprintf("  - {key_id: %s, tenant: %s, sha256: \"%x\"}\n", key, tenant.name, sha256.Sum256([]byte(tenant.name+key)))
		}
	}
	w.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", policy))
	for range 2 {
		g := w.Start("gateway", "--listen", "127.0.0.1:0", "--config", rig.File(t, "gateway.yaml", config), "--data-dir", t.TempDir())
		g.AwaitLog("/v1")
		url := regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/v1`).FindStringSubmatch(g.Stderr())[1]
		rig.Eventually(t, "the gateway to be ready", func() bool {
			status, _ := rig.Get(url+"/readyz", "")
			return status == http.StatusOK
		})
		w.gateways = append(w.gateways, url)
	}
	return w
}

// Seeds are played until the provider has seen enough exchanges. They share the gateways, so
// whatever one tenant's requests teach a gateway is tried on the others.
func TestTheBillNeverPassesTheLimit(t *testing.T) {
	wanted := int64(1500)
	if rig.Full() {
		wanted = 10_000
	}
	var tenants []*tenant
	for seed := range uint64(mostSeeds) {
		tenants = append(tenants, newTenant(seed))
	}
	w := newWorld(t, tenants)

	var played atomic.Int64
	var players sync.WaitGroup
	for range seedsAtOnce {
		players.Go(func() {
			for w.provider.exchanges.Load() < wanted && !t.Failed() {
				next := played.Add(1) - 1
				if next >= mostSeeds {
					t.Errorf("all the seeds gave only %d exchanges", w.provider.exchanges.Load())
					return
				}
				w.play(tenants[next])
			}
		})
	}
	players.Wait()
	w.awaitSettled()
	w.judge(tenants[:min(played.Load(), mostSeeds)])
}

// awaitSettled waits for the replies that nobody listens to, and for their charges.
func (w *world) awaitSettled() {
	for _, url := range w.gateways {
		rig.Eventually(w.t, "the gateway to settle every request", func() bool {
			_, metrics := rig.Get(url+"/metrics", "")
			return strings.Contains(metrics, "\ndoomstop_gateway_buffered_requests 0\n")
		})
	}
	w.Settle()
}

func (w *world) judge(tenants []*tenant) {
	charged := w.byTenant("spent_usd", "spend")
	held := w.byTenant("held_usd", "budget", "allowances")
	leastUsed, worstError, lacking := 1.0, 0.0, 0
	for _, tenant := range tenants {
		bill := events.Money(tenant.bill.Load())
		charge := charged[tenant.name]
		fail := func(fault string) {
			w.t.Errorf("%s: %s: billed $%s of $%s, charged $%s, held $%s", tenant.name, fault, bill, tenant.limit, charge, held[tenant.name])
		}
		if bill > tenant.limit {
			fail("the bill passed the limit")
		}
		if !tenant.metered && tenant.unstated.Load() > 0 {
			lacking++
			if charge+held[tenant.name] < bill {
				fail("what may have been billed is not held")
			}
			continue
		}
		used := float64(bill) / float64(tenant.limit)
		off := float64(max(charge-bill, bill-charge)) / float64(bill)
		if used < 0.9 {
			fail("the limit could not be used")
		}
		if off > 0.02 {
			fail("the charge is not the bill")
		}
		leastUsed, worstError = min(leastUsed, used), max(worstError, off)
	}
	if lacking == 0 || lacking == len(tenants) {
		w.t.Errorf("%d of %d seeds lacked some usage, so one kind was not tried", lacking, len(tenants))
	}
	w.t.Logf("%d exchanges in %d seeds, %d of which lacked some usage. The others used at least %.1f%% of the limit, and were charged within %.2f%% of the bill",
		w.provider.exchanges.Load(), len(tenants), lacking, 100*leastUsed, 100*worstError)
}

// byTenant adds up a field over the lines of JSON that a command prints.
func (w *world) byTenant(field string, args ...string) map[string]events.Money {
	sums := map[string]events.Money{}
	for line := range strings.Lines(w.Run(append(args, "--format", "json")...)) {
		amount, err := events.ParseMoney(gjson.Get(line, field).Raw)
		rig.Must(w.t, err)
		sums[gjson.Get(line, "tenant").Str] += amount
	}
	return sums
}
