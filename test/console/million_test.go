package console_test

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

var liveSessions = flag.Int("sessions", 1_000_000, "live sessions in BenchmarkALargeFleet, of which one in 20 is stopped")

// BenchmarkALargeFleet times pages and commands. Each request is about another session, so that no cache answers it.
func BenchmarkALargeFleet(b *testing.B) {
	r := broker.Rig(b, topics.Layout{})
	// One key is exhausted, so that its sessions have to be found among the healthy ones.
	policy := rig.File(b, "policy.yaml", "budgets: [{key_id: key-7, limit_usd: 0.1}]")
	base := r.Processor(b.TempDir(), "--policy", policy).URL()
	id := func(n int) string { return fmt.Sprintf("run-%07d", n) }

	// The steps of this many sessions are shuffled together.
	const together = 20_000
	for from := 0; from < *liveSessions; from += together {
		var runs []*run
		for n := from; n < min(from+together, *liveSessions); n++ {
			runs = append(runs, &run{tenant: fmt.Sprint("tenant-", n%50), key: fmt.Sprint("key-", n%500), id: id(n), model: fmt.Sprint("model-", n%3)})
		}
		for step := range 6 {
			var lines []string
			for i, session := range runs {
				if i%20 == 0 {
					lines = append(lines, session.loop(fmt.Sprint("tool-", i%7), 1)...)
				} else if step == i%6 {
					lines = append(lines, session.work(1)...)
				}
			}
			r.Publish(lines...)
		}
		if from%(5*together) == 0 {
			r.Settle()
		}
	}
	r.Settle()
	stopped := decode[ops.SessionPage](newClient(b, base).get("/v1/sessions?state=stopped&limit=1"))
	rig.Equal(b, int(stopped.Total), *liveSessions/20)

	page := func(path, phrase string) {
		if status, body := rig.Get(base+path, ""); status != http.StatusOK || !strings.Contains(body, phrase) {
			b.Fatalf("%s gave %d without %q:\n%s", path, status, phrase, body)
		}
	}
	command := func(phrase string, args ...string) {
		if out := r.Run(args...); !strings.Contains(out, phrase) {
			b.Fatalf("%q printed no %q:\n%s", args, phrase, out)
		}
	}
	for _, c := range []struct {
		name string
		ask  func(stopped, healthy string)
	}{
		{"front page", func(_, _ string) { page("/", "sessions are stuck") }},
		{"search for part of an id", func(stopped, _ string) { page("/sessions?q="+stopped[3:], ">"+stopped+"<") }},
		{"search for a healthy session", func(_, healthy string) { page("/sessions?q="+healthy, ">"+healthy+"<") }},
		{"timeline of a stopped session", func(stopped, _ string) { page("/session?id="+stopped, "in force") }},
		{"timeline of a healthy session", func(_, healthy string) { page("/session?id="+healthy, "Running cost") }},
		{"session show", func(_, healthy string) { command(healthy, "session", "show", healthy) }},
		{"replay --session", func(stopped, _ string) { command("repeat_failing", "replay", "--session", stopped) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var slowest time.Duration
			for n := 0; b.Loop(); n++ {
				picked := n * 7919 % (*liveSessions / 20) * 20
				began := time.Now()
				c.ask(id(picked), id(picked+1))
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
		})
	}
}
