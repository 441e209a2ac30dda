package limits_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// BenchmarkManyKeys has one tenant spend on b.N key ids, each in a session of its own, at a steady
// pace. Meanwhile a neighbour, whose accounts share the partition, exhausts one key after another.
// Run it with -benchtime 1000000x.
func BenchmarkManyKeys(b *testing.B) {
	const (
		keysASecond = 2500
		batch       = 250
	)
	broker, err := rig.StartBroker()
	rig.Must(b, err)
	b.Cleanup(broker.Close)
	r := broker.Rig(b, topics.Layout{})
	policy := "budgets: [{key_id: '*', limit_usd: 1, limit_reset: daily}]"
	processor := r.Processor(b.TempDir(), "--policy", rig.File(b, "policy.yaml", policy))
	processor.URL()
	neighbour := neighbourOf(b, r, "acme")

	var waits []float64
	var lines []string
	began := time.Now()
	stops := followStops(b, r)
	var exhaustedAt time.Time // zero while no stop is awaited
	for key := 1; b.Loop(); key++ {
		lines = append(lines, usage(fmt.Sprint("run-", key), fmt.Sprint("user-", key), `"model":"gpt-4.1","cost_usd":0.01`))
		if len(lines) < batch {
			continue
		}
		time.Sleep(time.Until(began.Add(time.Duration(key) * time.Second / keysASecond)))
		r.Publish(lines...)
		lines = lines[:0]
		if len(stops) > 0 {
			waits = append(waits, (<-stops).Sub(exhaustedAt).Seconds()*1000)
			exhaustedAt = time.Time{}
		}
		if exhaustedAt.IsZero() {
			exhaustedAt = time.Now()
			r.Publish(fmt.Sprintf(`{"type":"usage","tenant":%q,"session_id":"s%d","key_id":"k%[2]d","step":1,"cost_usd":1}`, neighbour, key))
		}
	}
	if exhaustedAt.IsZero() {
		b.Skip("too few keys; use -benchtime 1000000x")
	}
	waits = append(waits, (<-stops).Sub(exhaustedAt).Seconds()*1000)
	r.Settle()

	process, err := procfs.NewProc(processor.PID())
	rig.Must(b, err)
	status, err := process.NewStatus()
	rig.Must(b, err)
	stat, err := process.Stat()
	rig.Must(b, err)
	slices.Sort(waits)
	b.ReportMetric(float64(status.VmHWM)/(1<<20), "peak-MiB")
	b.ReportMetric(stat.CPUTime()*1e6/float64(b.N), "cpu-µs/key")
	b.ReportMetric(float64(len(waits)), "stops")
	b.ReportMetric(waits[len(waits)/2], "median-ms")
	b.ReportMetric(waits[len(waits)-1], "most-ms")
}

// neighbourOf returns a tenant whose accounts are in the same partition as another's.
func neighbourOf(t testing.TB, r *rig.Rig, tenant string) string {
	partitions, err := r.Cluster.Partitions(t.Context(), r.Topics.Totals)
	rig.Must(t, err)
	for n := 0; ; n++ {
		other := fmt.Sprint("neighbour-", n)
		if stream.Home(other, partitions) == stream.Home(tenant, partitions) {
			return other
		}
	}
}

// followStops gives the time at which each budget's stop is read.
func followStops(t testing.TB, r *rig.Rig) <-chan time.Time {
	stops := make(chan time.Time, 1)
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		err := r.Cluster.Follow(t.Context(), r.Topics.Control, 0, 0, func(batch *stream.Batch) error {
			for _, record := range batch.Records {
				control, err := events.DecodeControl(record.Value)
				if err != nil {
					return err
				}
				if control.Command != nil && control.Command.Reason == events.BudgetExhausted {
					stops <- time.Now()
				}
			}
			return nil
		})
		if !errors.Is(err, t.Context().Err()) {
			t.Error(err)
		}
	}()
	return stops
}
