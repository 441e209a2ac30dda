package stream_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

// Readers that pause, go back, leave and meet large batches each see their records once and in order.
func TestTailsReadEveryRecordInOrder(t *testing.T) {
	const partitions, records = 4, 300
	c := rig.New(t).Cluster
	ctx, stop := context.WithCancel(rig.Context(t))
	poller := c.NewPoller(ctx, c.Topics.Events)
	defer poller.Wait()
	defer stop()

	group, ctx := errgroup.WithContext(ctx)
	for partition := range partitions {
		group.Go(func() error {
			r := rand.New(rand.NewPCG(1, uint64(partition)))
			for n := range records {
				record := stream.Record{Key: []byte(strconv.Itoa(n)), Value: make([]byte, []int{10, 10, 10, 10, 10, 10, 100_000}[r.IntN(7)])}
				if _, err := c.Append(ctx, c.Topics.Events, partition, []stream.Record{record}); err != nil {
					return err
				}
				time.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
			}
			return nil
		})
		group.Go(func() error {
			r := rand.New(rand.NewPCG(2, uint64(partition)))
			tail := poller.Tail(partition)
			defer tail.Close()
			var b stream.Batch
			for next := int64(0); next < records; {
				// A tail that had lost its place in the polls would wait here until the test's time is up.
				if err := tail.Fetch(ctx, next, time.Hour, &b); err != nil {
					return err
				}
				for _, record := range b.Records {
					if record.Offset != next || string(record.Key) != strconv.FormatInt(next, 10) {
						t.Errorf("partition %d gave %s at offset %d, want offset %d", partition, record.Key, record.Offset, next)
					}
					next++
				}
				switch r.IntN(40) {
				case 0:
					time.Sleep(30 * time.Millisecond)
				case 1:
					next = max(0, next-3)
				case 2:
					tail.Close()
				}
			}
			return nil
		})
	}
	rig.Must(t, group.Wait())

	var b stream.Batch
	if err := poller.Tail(0).Fetch(t.Context(), records+1, 0, &b); !errors.Is(err, stream.ErrOutOfRange) {
		t.Errorf("past the end, got %v", err)
	}
}
