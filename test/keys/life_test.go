package keys_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

func TestKeysLiveAndEndThroughARestart(t *testing.T) {
	t.Parallel()
	// Restarting a broker that is shared would disturb the other tests.
	liveAndEnd(t, broker, func() {})
}

func TestKeysLiveAndEndThroughARestartOfApacheKafka(t *testing.T) {
	rig.Need(t, "java")
	t.Parallel()
	apache, err := rig.StartApache(kafka.Options{})
	rig.Must(t, err)
	t.Cleanup(apache.Close)
	liveAndEnd(t, apache, func() {
		apache.Apache.Kill(0)
		rig.Must(t, apache.Apache.Restart(rig.Context(t)))
	})
}

// A life is one key, and the state that it is to end in.
type life struct {
	secret, id string
	end        keys.State
	expires    time.Time
}

// A crowd makes keys, uses them everywhere and ends them, all at once.
type crowd struct {
	*world
	admin    string
	gateways []*server
	done     atomic.Bool

	mu    sync.Mutex
	lives []life
}

func liveAndEnd(t *testing.T, broker *rig.Broker, restartBroker func()) {
	w := newWorld(t, broker)
	c := &crowd{world: w, admin: w.create("--tenant", "acme", "--role", "admin"), gateways: []*server{w.gateway(), w.gateway()}}
	limited := w.create("--tenant", "acme", "--key-id", "limited", "--limit-usd", "0.20", "--models", "gpt-5-mini")
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for caller := range 8 {
		callers.Go(func() {
			for n := caller; !c.done.Load() && !t.Failed() && t.Context().Err() == nil; n += 8 {
				c.live(n)
			}
		})
	}
	c.awaitMoreLives()
	c.gateways[0].Kill()
	w.processor.Stop()
	restartBroker()
	c.gateways[0].start()
	w.processor.start()

	// The limit was set before the restart, and is met after it.
	for caller := range 8 {
		callers.Go(func() {
			got := reply{status: http.StatusOK}
			for got.status == http.StatusOK {
				got = send(t, c.gateways[caller%2].url, limited, chatRoute, chat("gpt-5-mini"))
			}
			if got.status != http.StatusPaymentRequired {
				t.Errorf("the limited key got %d: %s", got.status, got.body)
			}
		})
	}
	c.awaitMoreLives()
	c.done.Store(true)
	callers.Wait()
	expectUsed(t, billFor(w.model, "gpt-5-mini"), events.Dollar/5)

	c.gateways = append(c.gateways, w.gateway()) // which has only the topic to go by
	listed := w.api(c.admin, "GET /v1/keys?all=true&limit=1000", "").is(t, 200)
	for _, l := range c.lives {
		if l.end == keys.Expired {
			time.Sleep(time.Until(l.expires))
		} else {
			rig.Equal(t, listed.get(fmt.Sprintf(`keys.#(id==%q).state`, l.id)), string(l.end))
		}
		for _, got := range c.useEverywhere(l.secret) {
			if l.end == keys.Active {
				got.is(t, 200)
			} else {
				got.is(t, 401, string(l.end))
			}
		}
	}
	t.Logf("%d keys, and %d requests upstream", len(c.lives), len(w.model.Requests()))
	w.expectNoSecret()
}

func (c *crowd) awaitMoreLives() {
	count := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.lives)
	}
	enough := count() + 30
	rig.Eventually(c.t, "more keys", func() bool { return count() >= enough || c.t.Failed() })
}

func (c *crowd) useEverywhere(secret string) (replies []reply) {
	for _, gateway := range c.gateways {
		replies = append(replies, gateway.ask(secret))
	}
	return append(replies, c.api(secret, "POST /v1/events", `{"type":"usage","step":100,"session_id":"s","cost_usd":0}`))
}

func (c *crowd) live(n int) {
	t := c.t
	l := life{end: []keys.State{keys.Active, keys.Revoked, keys.Expired}[n%3]}
	fields := fmt.Sprintf("why=load&key_id=key-%d", n)
	if l.end == keys.Expired {
		fields += "&expires_at=1500ms"
	}
	made := c.api(c.admin, "POST /v1/keys", fields)
	if made.status != http.StatusOK {
		t.Errorf("making a key got %d: %s", made.status, made.body)
		return
	}
	l.secret = made.get("secret")
	l.id = made.get("id")
	l.expires, _ = time.Parse(time.RFC3339, made.get("expires_at"))

	// It works at once, wherever it is shown.
	for _, got := range c.useEverywhere(l.secret) {
		expiredMeanwhile := l.end == keys.Expired && !time.Now().Before(l.expires)
		if got.status != http.StatusOK && !expiredMeanwhile {
			t.Errorf("a new key got %d: %s", got.status, got.body)
		}
	}
	if l.end == keys.Revoked {
		if got := c.api(c.admin, "POST /v1/keys/"+l.id+"/revoke", "why=load"); got.status != http.StatusOK {
			t.Errorf("revoking a key got %d: %s", got.status, got.body)
		}
		for _, gateway := range c.gateways {
			got := gateway.ask(l.secret)
			for began := time.Now(); got.status == http.StatusOK && time.Since(began) < rig.Patience; {
				got = gateway.ask(l.secret)
			}
			if got.status != http.StatusUnauthorized {
				t.Errorf("a revoked key got %d: %s", got.status, got.body)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lives = append(c.lives, l)
}

// expectNoSecret looks in every topic, folder and log, and in all that went upstream.
func (w *world) expectNoSecret() {
	t := w.t
	rig.Equal(t, keys.HoldsSecret("is "+w.operator+" found?"), true)
	look := func(where, text string) {
		if keys.HoldsSecret(text) {
			t.Errorf("a secret is in %s", where)
		}
	}
	for _, topic := range w.Topics.All() {
		partitions, err := w.Cluster.Partitions(rig.Context(t), topic)
		rig.Must(t, err)
		for partition := range partitions {
			w.Each(topic, partition, func(r *stream.Record) { look(topic, fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers)) })
		}
	}
	for _, dir := range w.dirs {
		rig.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path) // it may be a folder, or be gone
			look(path, string(content))
			return nil
		}))
	}
	for _, p := range w.processes {
		look("the log of "+p.String(), p.Stderr())
	}
	for _, r := range w.model.Requests() {
		look("a request upstream", fmt.Sprint(r.Path, r.Header, r.Body))
	}
	for _, route := range []string{"GET /v1/keys?all=true&limit=1000", "GET /keys?all=true", "GET /v1/actions", "GET /metrics"} {
		look(route, w.api(w.operator, route, "").is(t, 200).body)
	}
	look("key list", strings.TrimSpace(w.Run("key", "list", "--all", "--format", "json")))
}
