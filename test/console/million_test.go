package console_test

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

var liveSessions = flag.Int("sessions", 1_000_000, "live sessions in BenchmarkALargeFleet, of which one in 20 is stopped")

// BenchmarkALargeFleet times pages and commands while 5,000 events a second go on. Each request is
// about another session, so that no cache answers it.
func BenchmarkALargeFleet(b *testing.B) {
	r := broker.Rig(b, topics.Layout{})
	// One key is exhausted, so that its sessions have to be found among the healthy ones.
	policy := rig.File(b, "policy.yaml", "budgets: [{key_id: key-7, limit_usd: 0.1}, {key_id: '*', limit_usd: 100000}]")
	base := r.Processor(b.TempDir(), "--policy", policy).URL()
	id := func(n int) string { return fmt.Sprintf("run-%07d", n) }
	runOf := func(n int) *run {
		return &run{tenant: fmt.Sprint("tenant-", n%50), key: fmt.Sprint("key-", n%500), id: id(n), model: fmt.Sprint("model-", n%3)}
	}

	// The steps of this many sessions are shuffled together.
	const together = 20_000
	for from := 0; from < *liveSessions; from += together {
		var runs []*run
		for n := from; n < min(from+together, *liveSessions); n++ {
			runs = append(runs, runOf(n))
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

	// 20,000 healthy sessions take a step of three events in turn.
	const stepsPerBurst, burstsPerSecond = 167, 10
	steps := 0
	var sent atomic.Int64
	began := time.Now()
	steadily(b, r, time.Second/burstsPerSecond, func() (lines []string) {
		for range stepsPerBurst {
			session := runOf((steps%20_000*20 + 2) % *liveSessions)
			session.step = 1 + steps/20_000
			lines = append(lines, session.work(1)...)
			steps++
		}
		return lines
	}, func() { sent.Add(3 * stepsPerBurst) })
	defer func() { b.Logf("the load was %.0f events a second", float64(sent.Load())/time.Since(began).Seconds()) }()
	gatewayFile := rig.File(b, "gateway.yaml", fmt.Sprintf("upstream: {url: %s}\nkeys: [{key_id: key-8, tenant: tenant-8, sha256: \"%064d\"}]", base, 1))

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
		{"running sessions", func(_, _ string) { page("/sessions?state=running", "run-") }},
		{"all sessions by cost", func(_, _ string) { page("/v1/sessions?state=all&sort=cost&limit=1000", "next_cursor") }},
		{"sessions of a key", func(_, _ string) { page("/sessions?state=all&key_id=key-9", "run-") }},
		{"search for part of an id", func(stopped, _ string) { page("/sessions?q="+stopped[3:], ">"+stopped+"<") }},
		{"search for a healthy session", func(_, healthy string) { page("/sessions?q="+healthy, ">"+healthy+"<") }},
		{"timeline of a stopped session", func(stopped, _ string) { page("/session?id="+stopped, "in force") }},
		{"timeline of a healthy session", func(_, healthy string) { page("/session?id="+healthy, "Running cost") }},
		{"spend page", func(_, _ string) { page("/spend", "tenant-") }},
		{"budgets page", func(_, _ string) { page("/budgets", "key-7") }},
		{"coverage page", func(_, _ string) { page("/coverage", "key-") }},
		{"alerts page", func(_, _ string) { page("/alerts", "key-7") }},
		{"activity page", func(_, _ string) { page("/activity", "Activity") }},
		{"session show", func(_, healthy string) { command(healthy, "session", "show", healthy) }},
		{"first page of stopped sessions", func(_, _ string) { firstPage(b, r, "session", "show") }},
		{"first page of all sessions", func(_, _ string) { firstPage(b, r, "session", "show", "--all") }},
		{"replay --session", func(stopped, _ string) { command("repeat_failing", "replay", "--session", stopped) }},
		{"spend", func(_, _ string) { command("tenant-1", "spend") }},
		{"budget show", func(_, _ string) { command("key-7", "budget", "show") }},
		{"budget grant", func(_, _ string) {
			command("key-8", "budget", "grant", "1", "--tenant", "tenant-8", "--key-id", "key-8", "--why", "more")
		}},
		{"policy show", func(_, _ string) { command("key-7", "policy", "show") }},
		{"session stop", func(_, healthy string) { command("stopped at", "session", "stop", healthy, "--why", "enough") }},
		{"session resume", func(_, healthy string) { command("resumed 1", "session", "resume", healthy, "--why", "go on") }},
		{"a gateway's start", func(_, _ string) {
			gateway := r.Start("gateway", "--listen", "127.0.0.1:0", "--config", gatewayFile, "--data-dir", b.TempDir())
			gateway.URL()
			gateway.Kill()
		}},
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

func firstPage(b *testing.B, r *rig.Rig, args ...string) {
	command := r.Start(args...)
	rig.Eventually(b, "the first page", func() bool { return strings.Contains(command.Stdout(), "run-") })
	command.Kill()
}
