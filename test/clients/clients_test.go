// Package clients_test runs agents with a scripted model against a real processor.
package clients_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func open(t testing.TB, config doomstop.Config) *doomstop.Client {
	// The waits are long so that a busy machine cannot change a result.
	config.AwaitTimeout = rig.Patience
	config.StartTimeout = rig.Patience
	config.Log = hclog.NewNullLogger()
	c, err := doomstop.New(config)
	rig.Must(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func newToken(r *rig.Rig, file, tenant string) string {
	return strings.TrimSpace(r.Run("token", "--tokens", file, "--tenant", tenant))
}

// fetch takes one step whose tool fails, and returns whether the tool ran.
func fetch(ctx context.Context, s *doomstop.Session) (ran bool) {
	if _, err := s.Step(ctx); err != nil {
		return false
	}
	_, _ = doomstop.Run(ctx, s, doomstop.Call{Tool: "fetch", Arguments: 1}, func() (int, error) {
		ran = true
		return 0, errors.New("timeout")
	})
	return ran
}

func TestAStopOutlastsOthersStopsAndARestart(t *testing.T) {
	r := rig.New(t)
	dir := t.TempDir()
	first := r.Processor(dir)
	r.Publish(`{"type":"turn","tenant":"acme","session_id":"s"}`)
	r.Settle()
	r.Run("session", "stop", "s", "--tenant", "acme", "--why", "a test")
	r.Settle()
	var flood []stream.Record
	for i := range 25_000 {
		stop := fmt.Sprintf(`{"kind":"command","id":"%d","action":"stop","scope":"session","tenant":"noisy","session_id":"%[1]d"}`, i)
		flood = append(flood, stream.Record{Value: []byte(stop)})
	}
	rig.Must(t, r.Cluster.Publish(rig.Context(t), r.Topics.Control, 0, flood))

	check := func(way string, config doomstop.Config) {
		config.Tenant = "acme"
		config.FailClosed = true // or a machine too busy to answer in time would let the tool run
		client := open(t, config)
		s := client.Session(doomstop.SessionOptions{ID: "s"})
		rig.Eventually(t, way+" to learn of the stop", func() bool {
			if fetch(t.Context(), s) {
				t.Fatalf("%s: the stopped session ran its tool", way)
			}
			return s.Stopped() != nil
		})
		healthy := client.Session(doomstop.SessionOptions{ID: way})
		rig.Eventually(t, way+" to let a healthy session run", func() bool { return fetch(t.Context(), healthy) })
		// That answer has put the stop back at the end of the topic.
		rig.Must(t, r.Cluster.Publish(rig.Context(t), r.Topics.Control, 0, flood))
	}
	check("a running server", doomstop.Config{URL: first.URL()})
	first.Stop()
	check("a new server", doomstop.Config{URL: r.Processor(dir).URL()})
	check("Kafka", doomstop.Config{Kafka: stream.Config{Brokers: r.Broker.Addrs, Prefix: r.Prefix}})
}

func TestAProvidersRefusalRaisesAnAlert(t *testing.T) {
	r := rig.New(t)
	client := open(t, doomstop.Config{URL: r.Processor(t.TempDir()).URL()})
	client.Session(doomstop.SessionOptions{}).ProviderError(402, "credits")
	rig.Eventually(t, "the alert", func() bool {
		_, alerts := r.Control()
		return slices.ContainsFunc(alerts, func(a *events.Alert) bool { return a.LimitSource == "credits" })
	})
}

func TestATokenIsConfinedToItsTenant(t *testing.T) {
	r := rig.New(t)
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	alpha := newToken(r, tokens, "alpha")
	zeta := newToken(r, tokens, "zeta")
	url := r.Processor(t.TempDir(), "--tokens", tokens).URL()
	shared := doomstop.SessionOptions{ID: "same-id"}
	looping := open(t, doomstop.Config{URL: url, Token: alpha}).Session(shared)
	for range 6 {
		fetch(t.Context(), looping)
	}
	if looping.Stopped() == nil {
		t.Fatal("alpha's loop was not stopped")
	}
	shared.Source = events.Retry
	other := open(t, doomstop.Config{URL: url, Token: zeta, AlwaysAwait: true}).Session(shared)
	if _, err := other.Step(t.Context()); err != nil {
		t.Errorf("zeta: %v", err)
	}
	rig.Equal(t, post(t.Context(), url, zeta, `{"type":"turn","session_id":"same-id","tenant":"alpha"}`), http.StatusForbidden)
	rig.Eventually(t, "alpha's console", func() bool {
		_, page := rig.Get(url, alpha)
		return strings.Contains(page, "same-id") && strings.Contains(page, ">fetch<")
	})
	for path, want := range map[string]int{
		"/v1/commands?tenant=alpha":        403,
		"/v1/commands?tenant=*":            403,
		"/session?tenant=alpha&id=same-id": 403,
		"/session?id=same-id":              200,
		"/":                                200,
	} {
		status, page := rig.Get(url+path, zeta)
		if status != want || strings.Contains(page, "alpha") || strings.Contains(page, ">fetch<") {
			t.Errorf("%s: %d\n%s", path, status, page)
		}
		status, _ = rig.Get(url+path, "guess")
		rig.Equal(t, status, http.StatusUnauthorized)
	}
}

func TestTheManualsExampleRuns(t *testing.T) {
	url := rig.New(t).Processor(t.TempDir()).URL()
	for _, example := range rig.Examples(t, "go") {
		cmd := exec.CommandContext(t.Context(), "go", "run", rig.File(t, "main.go", example))
		cmd.Env = append(os.Environ(), "DOOMSTOP_URL="+url)
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "doom_loop") {
			t.Errorf("%v\n%s", err, output)
		}
	}
}

func TestTheGoClientLinksNoServer(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "../../clients/go").Output()
	rig.Must(t, err)
	if text := string(imports); strings.Contains(text, "pebble") || strings.Contains(text, "franz-go") {
		t.Errorf("it imports:\n%s", text)
	}
}
