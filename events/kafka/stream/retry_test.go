package stream_test

import (
	"context"
	"errors"
	"testing"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

func TestRetryEnds(t *testing.T) {
	cause := errors.New("cause")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, last := range []func() error{
		func() error { return backoff.Permanent(cause) },
		func() error { return errors.Join(cause, stream.ErrOutOfRange) },
		func() error { cancel(); return cause },
	} {
		calls := 0
		err := stream.Retry(ctx, nil, "test", func() error {
			if calls++; calls == 1 {
				return cause
			}
			return last()
		})
		rig.Fails(t, err, cause)
		rig.Equal(t, calls, 2)
	}
}

func TestWritesAndReadsFollowTheLeader(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	rig.Must(t, err)
	t.Cleanup(cluster.Close)
	r := (&rig.Broker{Addrs: cluster.ListenAddrs()}).Rig(t, topics.Layout{Partitions: 1})
	for node, value := range []string{"a", "b", "c"} {
		rig.Must(t, cluster.MoveTopicPartition(r.Topics.Control, 0, int32(node)))
		publish(t, r, r.Topics.Control, value)
	}
	rig.Must(t, cluster.MoveTopicPartition(r.Topics.Control, 0, 0))
	rig.Equal(t, values(r, r.Topics.Control), []string{"a", "b", "c"})
}
