package network_test

import (
	"context"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/network"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAPartedClientHearsNothingAndItsWriteLandsOnce(t *testing.T) {
	r := rig.New(t)
	link := network.ToKafka(t, r.Broker.Addrs)
	client := stream.Open(stream.Config{Brokers: link.Addrs, Prefix: r.Prefix})
	defer client.Close()
	write := func(ctx context.Context) error {
		_, err := client.Append(ctx, r.Topics.Dead, 0, []stream.Record{{Value: []byte("x")}})
		return err
	}
	landed := func() int64 {
		end, err := r.Cluster.End(rig.Context(t), r.Topics.Dead, 0)
		rig.Must(t, err)
		return end
	}

	link.Part(network.Coordinator())
	rig.Must(t, write(rig.Context(t)))

	link.Part(network.Leaders())
	ctx, giveUp := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- write(ctx) }()
	rig.Eventually(t, "the write to be held up", func() bool { return link.Held() == 1 })
	giveUp()
	rig.Fails(t, <-result, context.Canceled)
	rig.Equal(t, landed(), 1)

	link.Heal()
	rig.Eventually(t, "the late write", func() bool { return landed() == 2 })
}
