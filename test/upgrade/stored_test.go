package upgrade_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

const policy = `
budgets:
  - {key_id: "*", limit_usd: 1000}
  - {key_id: small, limit_usd: 1}
prices:
  dear: {input: 0, output: 1000}
`

func TestThisBuildTakesUpWhatEachReleaseStored(t *testing.T) { eachRelease(t, takeUpWhatWasStored) }

func takeUpWhatWasStored(t *testing.T, r release) {
	w := newWorld(t, r, rig.StartBroker)
	dataDir, policyFile := t.TempDir(), rig.File(t, "policy.yaml", policy)
	processor := w.oldProcessor(dataDir, "--policy", policyFile)
	processor.URL()
	const hashed, unchanged = `"status":"error","output_hash":"abc"`, `"output":"a page that never changes"`
	w.Publish(slices.Concat(
		repeat("begun", 1, 2, timedOut),
		repeat("blocked", 1, 4, hashed),
		repeat("unchanged", 1, 2, unchanged),
		repeat("stopped", 1, 6, timedOut),
		repeat("manual", 1, 1, timedOut),
		[]string{`{"type":"usage","session_id":"spender","key_id":"small","step":1,"cost_usd":1.25}`},
	)...)
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Events, 0, []stream.Record{{Value: []byte(`{"tenant":"acme"}`)}}))
	w.old("session", "stop", "manual", "--tenant", "default", "--why", "a look").Succeeds()
	w.old("policy", "apply", rig.File(t, "later.yaml", policy+"max_steps: 99\n")).Succeeds()
	gateway := w.crashOldGateway()
	w.AwaitCommits()
	export := filepath.Join(t.TempDir(), "export.jsonl.gz")
	w.old("export", export).Succeeds()
	before := w.old("replay", "--format", "json").Succeeds()
	processor.Stop()

	w.Processor(dataDir, "--policy", policyFile).URL()
	rig.Contains(t, w.Run("policy", "show"), "max_steps: 99")
	rig.Contains(t, w.Run("policy", "show", "--history"), "upgrade")
	for _, history := range [][]string{{export}, nil} {
		now := w.Run(append([]string{"replay", "--format", "json"}, history...)...)
		rig.Equal(t, listed(t, now), listed(t, before))
		rig.Equal(t, records[totals](t, now, "session"), records[totals](t, before, "session"))
	}

	w.Publish(slices.Concat(
		repeat("begun", 3, 6, timedOut),
		repeat("blocked", 5, 6, hashed),
		repeat("unchanged", 3, 7, unchanged),
		repeat("stopped", 7, 7, timedOut),
		repeat("manual", 2, 2, timedOut),
		repeat("new", 1, 6, timedOut),
	)...)
	told := w.told()
	for session, want := range map[string]string{
		"begun":     ladder,
		"blocked":   ladder,
		"new":       ladder,
		"unchanged": "3 observe, 4 block, 5 block, 6 block, 7 stop",
		"stopped":   ladder + ", 7 stop",
		"manual":    "stop, 2 stop",
		"":          "stop", // the key small
	} {
		if told[session] != want {
			t.Errorf("%q was told %q, want %q", session, told[session], want)
		}
	}
	rig.Equal(t, w.spent("k"), 34*stepCost)
	rig.Equal(t, w.spent("small"), 125*events.Dollar/100)
	rig.Contains(t, w.Run("spend", "--by", "key", "--format", "json"), `"k"`, "0.34", "1.25")
	rig.Contains(t, w.Run("doctor"), "Key k of tenant default is guarded")
	rig.Contains(t, w.Run("session", "show"), "stopped", "manual", "a look")
	rig.Contains(t, w.Run("tail", "--dead", "--no-follow", "--tenant", "acme"), "type is required")
	w.Run("budget", "grant", "1", "--key-id", "small", "--why", "more")
	rig.Equal(t, w.told()[""], "stop, resume")

	for range 2 {
		restarted := w.Start(gateway...)
		rig.Eventually(t, "the journal's charge", func() bool { return w.spent("proxied") > 0 })
		restarted.Stop()
		rig.Equal(t, w.spent("proxied"), r.lostCharge)
	}

	rig.Contains(t, w.Run("replay", "--verify"), "0 differences", "not checked", "another version of the rules")
	rig.Contains(t, w.Run("replay", "--verify", "--session", "new"), "5 commands matched, 0 differences")
	rig.Contains(t, w.Run("replay", "--session", "begun"), "shown as they were recorded", "stop repeat_failing")
	w.Run("export", export)
	rig.Equal(t, listed(t, w.Run("replay", "--format", "json", export)), listed(t, w.Run("replay", "--format", "json")))
	w.oldProcessor(t.TempDir()).Fails(r.refusal)
}

type totals struct {
	ID      string       `json:"session_id"`
	Steps   int          `json:"steps"`
	Cost    events.Money `json:"cost_usd"`
	Stopped bool         `json:"stopped"`
}

// crashOldGateway kills a released gateway while a request that may cost a dollar is in flight. It
// returns the command line that starts a gateway on the same files.
func (w *world) crashOldGateway() []string {
	t := w.t
	arrived := make(chan struct{}, 1)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(upstream.Close)
	config := rig.File(t, "gateway.yaml", fmt.Sprintf("upstream: {url: %q}\nkeys: []\n", upstream.URL))
	key := strings.TrimSpace(w.old("gateway", "key", "--config", config, "--key-id", "proxied").Succeeds())
	args := []string{"gateway", "--config", config, "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0"}
	gateway := w.old(args...)
	url := gateway.URL()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/chat/completions",
		strings.NewReader(`{"model":"dear","max_tokens":1000,"messages":[{"role":"user","content":"hi"}]}`))
	rig.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}()
	select {
	case <-arrived:
	case <-ended:
		t.Fatal("the request did not reach the upstream")
	}
	gateway.Kill()
	<-ended
	return args
}
