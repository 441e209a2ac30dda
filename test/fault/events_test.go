package fault_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/bench/workload"
)

// A round's events come in thirds.
const (
	beforeFaults = iota
	duringFaults
	afterFaults
	thirds
)

// events returns a third of a round's events. While the faults last, half of the agents may have a wrong clock.
func (r *round) events(load *workload.Workload, third int) iter.Seq[workload.Event] {
	var wrongBy time.Duration
	if third == duringFaults {
		for _, fault := range r.faults {
			wrongBy += fault.agentShift
		}
	}
	bound := func(third int) int { return r.from + (r.to-r.from)*third/thirds }
	return func(yield func(workload.Event) bool) {
		for e := range load.Range(bound(third), bound(third+1), nil) {
			stated := gjson.GetBytes(e.JSON, "time")
			shown := stated.Time().Add(wrongBy * time.Duration(e.Session%2))
			e.JSON = bytes.Replace(e.JSON, []byte(stated.Str), shown.AppendFormat(nil, time.RFC3339Nano), 1)
			if !yield(e) {
				return
			}
		}
	}
}

// publish sends a third of a round's events in batches, with one session in ten to the wrong partition.
func (f *fleet) publish(ctx context.Context, r *round, third int) error {
	const batchSize = 500
	batches := map[int][]stream.Record{}
	send := func() error {
		for p, records := range batches {
			if err := f.Cluster.Publish(ctx, f.Topics.Events, p, records); err != nil {
				return fmt.Errorf("publish: %w", err)
			}
		}
		clear(batches)
		return nil
	}
	n := 0
	for e := range r.events(f.load, third) {
		p := stream.Home(f.load.SessionID(e.Session), topics.DefaultPartitions)
		if e.Session%10 == 9 {
			p = (p + 1) % topics.DefaultPartitions
		}
		batches[p] = append(batches[p], stream.Record{Value: e.JSON})
		n++
		if n%batchSize == 0 {
			if err := send(); err != nil {
				return err
			}
		}
	}
	return send()
}
