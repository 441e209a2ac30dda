package ways_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

const (
	partitions = 2
	// longestStep is well below the 5 s from which the rules take a call for a wait.
	longestStep = 3 * time.Second
	// A trial that the machine held up is played again, under another name.
	mostTries = 4
)

// A world is a processor and a gateway, before an upstream that gives each trial its replies.
type world struct {
	*rig.Rig
	t                        *testing.T
	processorURL, gatewayURL string
	client                   *http.Client
	ours                     string // the folder of all that doomstop writes
	logs                     string // the folder that `emit` is given
	stopGateway              func()
	replies                  sync.Map // what the upstream answers next, by trial
}

func newWorld(t *testing.T, trials []*trial) *world {
	w := &world{Rig: broker.Rig(t, topics.Layout{Partitions: partitions}), t: t, ours: t.TempDir(), logs: t.TempDir()}
	w.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	t.Cleanup(w.client.CloseIdleConnections)
	upstream := httptest.NewServer(http.HandlerFunc(w.answer))
	t.Cleanup(upstream.Close)

	config := fmt.Sprintf("upstream: {url: %q}\nawait_timeout: 30s\nkeys:\n", upstream.URL+"/v1")
	for _, trial := range trials {
		for try := range mostTries {
			name := trial.nameOfTry(try)
			config += fmt.Sprintf("  - {key_id: %s, tenant: default, sha256: \"%x\"}\n", name, sha256.Sum256([]byte(name)))
		}
	}
	processor := w.Processor(w.ours + "/processor")
	gateway := w.Start("gateway", "--listen", "127.0.0.1:0", "--config", rig.File(t, "gateway.yaml", config), "--data-dir", w.ours+"/gateway")
	w.processorURL = processor.URL()
	gateway.AwaitLog("/v1")
	w.gatewayURL = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/v1`).FindStringSubmatch(gateway.Stderr())[1]
	rig.Eventually(t, "the gateway to be ready", func() bool { status, _ := rig.Get(w.gatewayURL+"/readyz", ""); return status == http.StatusOK })
	w.stopGateway = gateway.Stop
	return w
}

// play sends every trial, and waits until all have had their effects.
func (w *world) play(trials []*trial) {
	var group errgroup.Group
	group.SetLimit(6)
	for _, t := range trials {
		group.Go(func() error { return w.playOne(t) })
	}
	rig.Must(w.t, group.Wait())
	if files, _ := os.ReadDir(w.logs); len(files) > 0 {
		w.Run("emit", w.logs)
	}
	w.stopGateway() // which sends what it still holds
	w.Settle()
}

func (w *world) playOne(t *trial) error {
	planned := *t
	seed := t.random.Uint64()
	for try := range mostTries {
		*t = planned
		t.name = planned.nameOfTry(try)
		t.random = rand.New(rand.NewPCG(seed, 2))
		t.spell()
		if err := t.way.send(w, t); err != nil {
			return fmt.Errorf("%v: %w", t, err)
		}
		if !t.stalled {
			return nil
		}
	}
	return fmt.Errorf("%s: the machine is too busy to keep a quick agent's pace", t.name)
}

func (t *trial) nameOfTry(try int) string { return fmt.Sprint(t.name, "-", try) }

// timed notes a step of a live way that took too long.
func (t *trial) timed(step func() error) error {
	began := time.Now()
	err := step()
	t.stalled = t.stalled || time.Since(began) > longestStep
	return err
}

func (w *world) post(path, body string) error {
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.processorURL+path, bytes.NewBufferString(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	status, answer, err := w.do(request)
	if err == nil && (status != http.StatusOK || bytes.Contains(answer, []byte("rejected"))) {
		err = fmt.Errorf("%d %s", status, answer)
	}
	return err
}

func (w *world) do(request *http.Request) (status int, body []byte, err error) {
	response, err := w.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// An outcome is what a trial left in Kafka.
type outcome struct {
	verdict verdict
	events  strings.Builder
}

// outcomes returns each trial's, by its name. Each way labels steps as it likes, so they are told by their usage.
func (w *world) outcomes() map[string]*outcome {
	type place struct{ session, label string }
	found := map[string]*outcome{}
	bySession := map[string]*outcome{}
	stepOf := map[place]int{}
	stepBefore := map[place]int{} // by an event's id
	latest := map[string]int{}
	for partition := range partitions {
		w.Each(w.Topics.Events, partition, func(record *stream.Record) {
			e, err := events.Decode(record.Value)
			if err != nil {
				return
			}
			name := e.SessionID
			if e.KeyID != events.Default { // the gateway may have named the session itself
				name = e.KeyID
			}
			found[name] = cmp.Or(found[name], &outcome{})
			bySession[e.SessionID] = found[name]
			fmt.Fprintf(&found[name].events, "%.12s %s step=%.12s call=%.12s %s%s%s %.40s %.8s%.30s%.16s\n", e.SessionID, e.Type, e.Step, e.CallID,
				e.Source, e.Status, e.Tool, string(e.Arguments), e.OutputHash, string(e.Output), e.TextDigest)

			if number := int(e.OutputTokens) - tokensBase; e.Type == events.Usage && !e.Estimated && number > 0 {
				stepOf[place{e.SessionID, string(e.Step)}] = number
				latest[e.SessionID] = number
			}
			stepBefore[place{e.SessionID, e.ID}] = latest[e.SessionID]
		})
	}
	commands, _ := w.Control()
	for _, c := range commands {
		step := cmp.Or(stepOf[place{c.SessionID, string(c.Step)}], stepBefore[place{c.SessionID, c.EventID}])
		o := bySession[c.SessionID]
		o.verdict = cmp.Or(o.verdict, verdictOf(c, step))
	}
	return found
}
