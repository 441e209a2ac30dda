package runtime

import (
	"bytes"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/bench/workload"
)

// BenchmarkEvent is all that a worker does for an event, but for Kafka and checkpoints.
func BenchmarkEvent(b *testing.B) {
	for name, hashed := range map[string]bool{"whole": false, "hashed": true} {
		b.Run(name, func(b *testing.B) {
			const sessions = 1667 // of one partition in test/bench
			load := workload.New(workload.Shape{Seed: 1, Events: 100 * sessions, Sessions: sessions, Hashed: hashed})
			var records []stream.Record
			for e := range load.Range(0, load.Events, nil) {
				records = append(records, stream.Record{Offset: int64(len(records)), Time: 1_790_000_000_000, Value: bytes.Clone(e.JSON)})
			}
			w := newWorld(b, 1)
			w.logs[w.topics.Events] = w.logs[w.topics.Events][:1]
			w.must(w.admin().Install(b.Context(), policy.Default(), "test", ""))
			const batch = largestFetch / 600
			var worker *worker
			defer func() { worker.drop() }()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%len(records) == 0 {
					b.StopTimer()
					if worker != nil {
						worker.drop()
					}
					n := w.addNode()
					n.own(foldKinds(w.topics)[0], 0)
					worker = n.actors[0].worker
					w.must(worker.restore(b.Context()))
					worker.store.Limits.MemoryBytes = DefaultCacheBytes
					b.StartTimer()
				}
				if err := worker.foldRecord(b.Context(), &records[i%len(records)]); err != nil {
					b.Fatal(err)
				}
				if i%batch == batch-1 {
					w.must(worker.fold.drain())
				}
			}
		})
	}
}
