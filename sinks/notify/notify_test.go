package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

// inbox is a receiver that keeps the ids it accepts.
type inbox struct {
	answer func(*events.Alert) error
	mu     sync.Mutex
	ids    []string
}

func (in *inbox) Deliver(_ context.Context, alert *events.Alert) error {
	if in.answer != nil {
		if err := in.answer(alert); err != nil {
			return err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ids = append(in.ids, alert.ID)
	return nil
}

// expect waits for the last of ids, and then wants exactly those.
func (in *inbox) expect(t *testing.T, ids ...string) {
	t.Helper()
	var got []string
	eventually(t, "alert "+ids[len(ids)-1], func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		got = slices.Clone(in.ids)
		return slices.Contains(got, ids[len(ids)-1])
	})
	if !slices.Equal(got, ids) {
		t.Fatalf("got %q, want %q", got, ids)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

type bench struct {
	*testing.T
	cluster *stream.Cluster
}

func newBench(t *testing.T) bench {
	t.Parallel()
	broker, err := embedded.Start(embedded.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { broker.Close() })
	cluster := stream.Open(stream.Config{Brokers: []string{broker.Addr()}, Prefix: "doomstop"})
	t.Cleanup(cluster.Close)
	if err := topics.Ensure(t.Context(), cluster, topics.Layout{Partitions: 1}); err != nil {
		t.Fatal(err)
	}
	return bench{t, cluster}
}

func (b bench) publish(alerts ...*events.Alert) {
	b.Helper()
	var records []stream.Record
	for _, a := range alerts {
		records = append(records, stream.Record{Value: encode(a)})
	}
	if err := b.cluster.Publish(b.Context(), b.cluster.Topics.Control, 0, records); err != nil {
		b.Fatal(err)
	}
}

type instance struct {
	*prometheus.Registry
	stop func()
}

func (b bench) start(routes ...Route) instance {
	ctx, cancel := context.WithCancel(b.Context())
	log, registry := hclog.NewNullLogger(), prometheus.NewRegistry()
	journal := NewJournal(b.cluster, log)
	var running sync.WaitGroup
	running.Go(func() { _ = journal.Run(ctx) })
	running.Go(func() { Run(ctx, journal, routes, registry, log) })
	stop := func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	<-journal.Loaded()
	return instance{registry, stop}
}

// metric adds up the series of doomstop_receiver_name that have the label value.
func (i instance) metric(name, label string) (sum float64) {
	families, _ := i.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			for _, pair := range series.Label {
				if family.GetName() == "doomstop_receiver_"+name && pair.GetValue() == label {
					sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
				}
			}
		}
	}
	return sum
}

func TestRoutesKeepTenantsApart(t *testing.T) {
	b := newBench(t)
	var all, acme, pager inbox
	b.start(Route{Name: "all", Receiver: &all}, Route{Name: "acme", Tenant: "acme", Receiver: &acme},
		Route{Name: "pager", MinSeverity: events.Critical, Receiver: &pager})
	last := alert("last", events.Firing, "acme")
	last.Severity = events.Critical
	b.publish(alert("fleet", events.Firing, ""), alert("theirs", events.Firing, "globex"), alert("ours", events.Firing, "acme"), last)
	all.expect(t, "fleet firing", "theirs firing", "ours firing", "last firing")
	acme.expect(t, "ours firing", "last firing")
	pager.expect(t, "last firing")
}

func TestANewReceiverGetsWhatIsFiringAndNoHistory(t *testing.T) {
	b := newBench(t)
	worse := alert("open", events.Firing, "")
	worse.ID = "open worse"
	b.publish(alert("old", events.Firing, ""), alert("open", events.Firing, ""), alert("old", events.Resolved, ""), worse,
		alert("brief", events.Firing, ""), alert("brief", events.Resolved, ""))
	var in inbox
	b.start(Route{Name: "new", Receiver: &in})
	b.publish(alert("open", events.Resolved, ""))
	in.expect(t, "open worse", "open resolved")
}

func TestARestartNeitherLosesNorRepeats(t *testing.T) {
	b := newBench(t)
	var down atomic.Bool
	down.Store(true)
	var steady inbox
	flaky := inbox{answer: func(*events.Alert) error {
		if down.Load() {
			return errors.New("connection refused")
		}
		return nil
	}}
	routes := []Route{{Name: "flaky", Receiver: &flaky}, {Name: "steady", Receiver: &steady}}
	first := b.start(routes...)
	b.publish(alert("a", events.Firing, ""), alert("a", events.Resolved, ""))
	steady.expect(t, "a firing", "a resolved")
	eventually(t, "the backlog in the metrics", func() bool {
		return first.metric("failures_total", "retried") > 0 && first.metric("pending_alerts", "flaky") == 2
	})
	first.stop()

	b.publish(alert("a", events.Firing, ""), alert("b", events.Firing, ""), alert("b", events.Resolved, ""))
	down.Store(false)
	b.start(routes...)
	for _, in := range []*inbox{&flaky, &steady} {
		in.expect(t, "a firing", "a resolved", "b firing", "b resolved")
	}
}

func TestOneInstanceDeliversAndAnotherTakesOver(t *testing.T) {
	b := newBench(t)
	var in, witness inbox
	route := Route{Name: "shared", Receiver: &in}
	first := b.start(route)
	b.publish(alert("a", events.Firing, ""))
	in.expect(t, "a firing")
	second := b.start(route, Route{Name: "witness", Receiver: &witness})
	b.publish(alert("b", events.Firing, ""))
	witness.expect(t, "a firing", "b firing")
	in.expect(t, "a firing", "b firing")
	first.stop()
	b.publish(alert("c", events.Firing, ""))
	in.expect(t, "a firing", "b firing", "c firing")
	eventually(t, "the second instance to have delivered only c", func() bool { return second.metric("deliveries_total", "shared") == 1 })
}

func TestRetryAfterIsObeyed(t *testing.T) {
	b := newBench(t)
	var attempts []time.Time
	in := inbox{answer: func(*events.Alert) error {
		if attempts = append(attempts, time.Now()); len(attempts) == 1 {
			return &StatusError{Status: 429, RetryAfter: time.Second}
		}
		return nil
	}}
	b.start(Route{Name: "busy", Receiver: &in})
	b.publish(alert("a", events.Firing, ""))
	in.expect(t, "a firing")
	if pause := attempts[1].Sub(attempts[0]); pause < time.Second {
		t.Errorf("tried again after %v", pause)
	}
}

func TestARefusalIsADeadLetterAndTheNextAlertGoesOut(t *testing.T) {
	b := newBench(t)
	in := inbox{answer: func(a *events.Alert) error {
		if a.Incident == "bad" {
			return &StatusError{Status: 400}
		}
		return nil
	}}
	running := b.start(Route{Name: "picky", Receiver: &in})
	b.publish(alert("bad", events.Firing, ""), alert("good", events.Firing, ""))
	in.expect(t, "good firing")

	var dead stream.Batch
	if err := b.cluster.Fetch(t.Context(), b.cluster.Topics.Dead, 0, 0, 0, &dead); err != nil || len(dead.Records) != 1 {
		t.Fatalf("%d dead letters, %v", len(dead.Records), err)
	}
	letter := string(dead.Records[0].Value)
	for _, header := range dead.Records[0].Headers {
		letter += string(header.Value)
	}
	for _, want := range []string{"bad firing", "picky", "HTTP 400"} {
		if !strings.Contains(letter, want) {
			t.Errorf("%s does not mention %q", letter, want)
		}
	}
	if n := running.metric("failures_total", "refused"); n != 1 {
		t.Errorf("%v refusals counted", n)
	}
}

// persistentInbox has its refusals retried.
type persistentInbox struct {
	inbox
	patience time.Duration
}

func (in *persistentInbox) Patience() (refusing, failing time.Duration) {
	return in.patience, 2 * in.patience
}

func TestAPersistentReceiversAnswersAreRetriedForAWhileExceptGone(t *testing.T) {
	b := newBench(t)
	answers := map[string][]int{"mended": {404, 503, 301}, "gone": {410}}
	patient := &persistentInbox{patience: time.Hour}
	patient.answer = func(a *events.Alert) error {
		left := answers[a.Incident]
		if len(left) == 0 {
			return nil
		}
		answers[a.Incident] = left[1:]
		return &StatusError{Status: left[0]}
	}
	brief := &persistentInbox{patience: 100 * time.Millisecond}
	brief.answer = func(a *events.Alert) error {
		if a.Incident == "last" {
			return nil
		}
		return &StatusError{Status: map[string]int{"mended": 500, "gone": 401}[a.Incident]}
	}
	running := b.start(Route{Name: "patient", Receiver: patient}, Route{Name: "brief", Receiver: brief})
	for _, incident := range []string{"mended", "gone", "last"} {
		a := alert(incident, events.Firing, "")
		a.Time = time.Now()
		b.publish(a)
	}
	brief.expect(t, "last firing")
	eventually(t, "each to give up two alerts", func() bool { return running.metric("failures_total", "refused") == 4 })
	patient.expect(t, "mended firing")
}

func TestACriticalAlertPassesAQueueAndIsDeliveredOnce(t *testing.T) {
	b := newBench(t)
	var in inbox
	b.start(Route{Name: "busy", Receiver: &in})
	var flood []*events.Alert
	want := []string{"urgent firing", "urgent resolved"}
	for n := range 50 {
		flood = append(flood, alert(fmt.Sprint(n), events.Firing, "noisy"))
		want = append(want, flood[n].ID)
	}
	for _, status := range []string{events.Firing, events.Resolved} {
		urgent := alert("urgent", status, "acme")
		urgent.Severity = events.Critical
		flood = append(flood, urgent)
	}
	b.publish(append(flood, alert("last", events.Firing, "acme"))...)
	in.expect(t, append(want, "last firing")...)
}
