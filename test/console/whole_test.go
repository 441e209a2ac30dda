package console_test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

// steadily publishes what next returns, at each interval, until the test ends.
func steadily(t testing.TB, r *rig.Rig, interval time.Duration, next func() []string, published func()) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
			r.Publish(next()...)
			published()
		}
	})
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
}

// The input never pauses, so no answer can wait for a checkpoint. Memory is short, so the sessions
// lie in every place that a store has.
func TestListsAreWholeUnderSteadyLoad(t *testing.T) {
	t.Parallel()
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	c := newClient(t, r.Processor(t.TempDir(), "--cache-mib", "1").URL())
	const batch = 20
	var begun atomic.Int64
	session := func(n int) *run {
		return &run{tenant: []string{"a", "a-b", "b"}[n%3], key: "bot", id: fmt.Sprint("s", n), model: "small"}
	}
	batchFrom := func(first int) (lines []string) {
		for n := first; n < first+batch; n++ {
			lines = append(lines, session(n).spend(fmt.Sprintf("0.%02d", n%97))...)
		}
		return lines
	}
	for ; begun.Load() < 25_000; begun.Add(50 * batch) {
		var lines []string
		for i := range 50 {
			lines = append(lines, batchFrom(int(begun.Load())+i*batch)...)
		}
		r.Publish(lines...)
	}
	steadily(t, r, 50*time.Millisecond, func() []string { return batchFrom(int(begun.Load())) }, func() { begun.Add(batch) })

	wantWhole := func(what string, every int, list func() []string) {
		t.Helper()
		before := int(begun.Load())
		times := map[string]int{}
		for _, id := range list() {
			times[id]++
		}
		for n := 0; n < before; n += every {
			if id := session(n).id; times[id] != 1 {
				t.Fatalf("%s has %s %d times; %d sessions had begun, and it lists %d", what, id, times[id], before, len(times))
			}
		}
	}
	wantWhole("session show --all", 1, func() (ids []string) {
		for line := range strings.Lines(r.Run("session", "show", "--all")) {
			ids = append(ids, strings.Fields(line)[0])
		}
		return ids
	})
	for _, order := range []string{"recent", "cost"} {
		wantWhole("a tenant's pages by "+order, 3, func() (ids []string) {
			for cursor := ""; ids == nil || cursor != ""; {
				page := decode[ops.SessionPage](c.get("/v1/sessions?tenant=a&state=running&limit=1000&sort=" + order + "&cursor=" + url.QueryEscape(cursor)))
				for _, s := range page.Sessions {
					rig.Equal(t, s.Tenant, "a")
					ids = append(ids, s.ID)
				}
				cursor = page.Next
			}
			return ids
		})
	}
	for range 5 {
		before := begun.Load()
		if total := decode[ops.SessionPage](c.get("/v1/sessions?state=running&limit=1")).Total; total < before {
			t.Fatalf("the total is %d, and %d sessions had begun", total, before)
		}
	}
	stop := r.Start("session", "stop", session(int(begun.Load())-1).id, "--why", "enough")
	rig.Contains(t, stop.Succeeds(), "stopped at")
	rig.Equal(t, stop.Stderr(), "")
}

func TestAnAnswerCoversAnEventThatWentToTheWrongPartition(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "budgets: [{key_id: bot, limit_usd: 1}]")
	wrong := (stream.Home("astray", 3) + 1) % 3
	record := stream.Record{Value: []byte(acme("astray").spend("2")[0])}
	rig.Must(t, f.Cluster.Publish(rig.Context(t), f.Topics.Events, wrong, []stream.Record{record}))
	rig.Equal(t, f.list("state=all"), states{"astray": ops.Held})
	f.get("/v1/spend").is(200, `"spent_usd":2`)
}

func TestASessionIsFoundByEachKeyAndModelThatItUsed(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	first := &run{tenant: "acme", key: "first", id: "moved", model: "small"}
	second := &run{tenant: "acme", key: "second", id: "moved", model: "large", step: 1}
	f.fold(first.spend("1"), second.spend("1"), acme("stayed").spend("1"))
	for _, filter := range []string{"key_id=first", "key_id=second", "model=large", "key_id=first&model=large"} {
		rig.Equal(t, f.list("state=all&"+filter), states{"moved": ops.Running})
	}
	rig.Equal(t, f.list("state=all&model=small"), states{"moved": ops.Running, "stayed": ops.Running})
	rig.Equal(t, f.list("state=all&key_id=third"), states{})
}

func TestWithNoProcessorActionsAreRecordedAndQuestionsSaySo(t *testing.T) {
	t.Parallel()
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	processor := r.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", "budgets: [{key_id: bot, limit_usd: 100}]"))
	processor.URL()
	r.Publish(slices.Concat(acme("healthy").work(2), acme("looping").loop("fetch", 6))...)
	r.Settle()
	processor.Stop()

	r.Start("session", "show", "healthy").Fails("no processor is running", "doomstop replay")
	r.Start("session", "show", "--all").Fails("no processor is running")
	r.Start("session", "stop", "unheard-of", "--why", "test").Fails("no live session")
	rig.Contains(t, r.Run("replay", "--session", "looping"), "repeat_failing")
	rig.Contains(t, r.Run("spend"), "$6.02")
	rig.Contains(t, r.Run("session", "stop", "healthy", "--why", "test"), "acme", "not known until")
	r.Run("session", "resume", "looping", "--tenant", "acme", "--why", "test")
	r.Run("budget", "grant", "5", "--tenant", "acme", "--key-id", "bot", "--why", "test")

	c := newClient(t, r.Processor(t.TempDir()).URL())
	rig.Equal(t, c.list(""), states{"healthy": ops.Stopped, "looping": ops.Running})
	c.get("/v1/budgets?key_id=bot").is(200, `"limit_usd":105`)
	r.AwaitCommand("the stop", func(c *events.Command) bool { return c.Action == events.Stop && c.SessionID == "healthy" })
}
