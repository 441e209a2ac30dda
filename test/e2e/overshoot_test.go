package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// BenchmarkBudgetOvershoot spends a cent every 5 ms, each in another session, on a new key with a
// limit of $1 until its stop is read. Run it with -benchtime 100x.
func BenchmarkBudgetOvershoot(b *testing.B) {
	r, ctx := broker.Rig(b, topics.Layout{}), b.Context()
	r.Processor(b.TempDir(), "--policy", rig.File(b, "policy.yaml", "{budgets: [{key_id: '*', limit_usd: 1}], alerts: {spend_spike: off}}")).AwaitLog("assigned: fold=session")
	stops, done := make(chan time.Time, 1), errors.New("done")
	var millis, cents []float64
	for key := 0; b.Loop(); key++ {
		_, from, err := r.Cluster.Bounds(ctx, r.Topics.Control, 0)
		rig.Must(b, err)
		go func() {
			_ = r.Cluster.Follow(ctx, r.Topics.Control, 0, from, func(batch *stream.Batch) error {
				for _, record := range batch.Records {
					if c, _ := events.DecodeControl(record.Value); c.Command != nil {
						stops <- time.Now()
						return done
					}
				}
				return nil
			})
		}()
		var reached time.Time
		ticker, n := time.NewTicker(5*time.Millisecond), 0
		for ; len(stops) == 0; <-ticker.C {
			session := fmt.Sprint(key, "-", n)
			if n++; n == 100 {
				reached = time.Now()
			}
			value := fmt.Appendf(nil, `{"type":"usage","session_id":%q,"key_id":"k%d","step":1,"cost_usd":0.01}`, session, key)
			rig.Must(b, r.Cluster.Publish(ctx, r.Topics.Events, stream.Home(session, topics.DefaultPartitions), []stream.Record{{Value: value}}))
		}
		ticker.Stop()
		millis, cents = append(millis, (<-stops).Sub(reached).Seconds()*1000), append(cents, float64(n-100))
	}
	for unit, values := range map[string][]float64{"ms": millis, "cents": cents} {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], "median-"+unit)
		b.ReportMetric(values[len(values)-1], "most-"+unit)
	}
}
