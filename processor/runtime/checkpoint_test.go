package runtime

import (
	"slices"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
)

func TestOnlyCommandsOvertakeAReport(t *testing.T) {
	w := newWorld(t, 1)
	ctx := t.Context()
	w.must(w.admin().Install(ctx, policy.Default(), "test", ""))
	n := w.addNode()
	n.own(foldKinds(w.topics)[0], 0)
	worker := n.actors[0].worker
	w.must(worker.restore(ctx))
	// This report gets nowhere until the worker waits for it.
	worker.start = func(work func()) job {
		return func(wait bool) bool {
			if wait {
				work()
			}
			return wait
		}
	}
	queue := func(topic, value string) { worker.outbox.Add(topic, 0, stream.Record{Value: []byte(value)}) }
	want := func(topic string, values ...string) {
		t.Helper()
		var got []string
		for _, r := range w.logs[topic][0].Records {
			got = append(got, string(r.Value))
		}
		if !slices.Equal(got, values) {
			t.Fatalf("%s has %q, want %q", topic, got, values)
		}
	}

	queue(w.topics.Dead, "in the report")
	w.must(worker.report(ctx, true, false))
	queue(w.topics.Dead, "after it")
	queue(w.topics.Control, "command")
	w.must(worker.keepUp(ctx))
	want(w.topics.Control, "command")
	want(w.topics.Dead)
	want(w.topics.SessionChangelog)

	w.now = w.now.Add(longestHold + time.Millisecond)
	w.must(worker.keepUp(ctx))
	w.must(worker.keepUp(ctx))
	want(w.topics.Dead, "in the report", "after it")
}
