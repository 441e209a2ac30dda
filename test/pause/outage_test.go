package pause_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

const (
	agents    = 1000
	needEvery = 30 * time.Second
	// The tool works for a whole window before it fails, and is watched for two more rounds afterwards.
	downAt   = time.Minute
	upAt     = downAt + time.Minute
	finishAt = upAt + 2*needEvery
)

// A trace is what one tenant's agents met, as times since the start.
type trace struct {
	mu              sync.Mutex
	failed, refused []time.Duration
	recovered       map[int]bool // the agents that have had an answer since the outage
}

// BenchmarkOutage runs two fleets against one processor, of which only one may pause its tool. It takes three minutes.
func BenchmarkOutage(b *testing.B) {
	r := broker.Rig(b, topics.Layout{})
	policy := rig.File(b, "policy.yaml", "tenants: {with: {"+pausable+"}}")
	url := r.Processor(b.TempDir(), "--policy", policy).URL()
	r.Settle()

	with, without := &trace{recovered: map[int]bool{}}, &trace{recovered: map[int]bool{}}
	start := time.Now()
	var running sync.WaitGroup
	var clients []*doomstop.Client
	for tenant, trace := range map[string]*trace{"with": with, "without": without} {
		client, err := doomstop.New(doomstop.Config{URL: url, Tenant: tenant})
		rig.Must(b, err)
		clients = append(clients, client)
		for n := range agents {
			running.Go(func() { trace.work(b.Context(), client, n, start) })
		}
	}
	running.Wait()
	unanswered := 0
	for _, client := range clients {
		unanswered += client.Stats().Unanswered
		rig.Must(b, client.Close(b.Context()))
	}
	if len(with.refused) == 0 {
		b.Fatal("no call was refused")
	}

	// The threshold is 30 failures in a row that span a second.
	threshold := max(with.failed[29], with.failed[0]+time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((with.refused[0] - threshold).Seconds(), "s-threshold-to-block")
	b.ReportMetric((with.refused[0] - downAt).Seconds(), "s-outage-to-block")
	b.ReportMetric(float64(len(with.failed)), "failed-with")
	b.ReportMetric(float64(len(without.failed)), "failed-without")
	b.ReportMetric((with.refused[len(with.refused)-1] - upAt).Seconds(), "s-recovery-to-last-block")
	b.ReportMetric(float64(len(with.recovered)), "agents-recovered")
	b.ReportMetric(float64(unanswered), "unanswered")
	b.Log(r.Run("replay", "--verify"))
}

// work is an obedient agent. It asks for one invoice until it has it, and never sooner than it needs to.
func (t *trace) work(ctx context.Context, client *doomstop.Client, n int, start time.Time) {
	var session *doomstop.Session
	invoice := 0
	for at := needEvery * time.Duration(n) / agents; at < finishAt; at += needEvery {
		time.Sleep(time.Until(start.Add(at)))
		if session == nil {
			session = client.Session(doomstop.SessionOptions{})
		}
		_, err := doomstop.Run(ctx, session, doomstop.Call{Tool: "fetch", Arguments: map[string]int{"invoice": invoice}}, func() (string, error) {
			if now := time.Since(start); downAt <= now && now < upAt {
				return "", errors.New("timeout")
			}
			return fmt.Sprint("invoice ", invoice), nil
		})
		t.mu.Lock()
		var blocked *doomstop.BlockedError
		switch now := time.Since(start); {
		case errors.As(err, &blocked):
			t.refused = append(t.refused, now)
		case err != nil:
			t.failed = append(t.failed, now)
		default:
			invoice++
			if now >= upAt {
				t.recovered[n] = true
			}
		}
		t.mu.Unlock()
	}
	session.End()
}
