package stream

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// bootstrap chooses the listed broker from which the transport learns of the cluster. Given the whole
// list, kafka-go keeps to any that takes a connection, and a proxy takes them for a broker that is down.
type bootstrap struct {
	transport *kafka.Transport
	brokers   []net.Addr
	chosen    atomic.Pointer[net.Addr] // nil until one has answered
	// turn says which is asked first. It moves on, since one that answers may still be out of date.
	turn atomic.Uint32
}

func newBootstrap(transport *kafka.Transport, brokers []string) *bootstrap {
	b := &bootstrap{transport: transport}
	for _, i := range rand.Perm(len(brokers)) {
		b.brokers = append(b.brokers, kafka.TCP(brokers[i]))
	}
	return b
}

func (b *bootstrap) roundTrip(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	broker, err := b.choose(ctx)
	if err != nil {
		return nil, err
	}
	return b.transport.RoundTrip(ctx, broker, request)
}

func (b *bootstrap) chooseAgain() {
	b.turn.Add(1)
	b.chosen.Store(nil)
}

// choose returns the first broker that describes the cluster.
func (b *bootstrap) choose(ctx context.Context) (net.Addr, error) {
	if len(b.brokers) == 1 {
		return b.brokers[0], nil
	}
	if chosen := b.chosen.Load(); chosen != nil {
		return *chosen, nil
	}
	var failure error
	first := int(b.turn.Load() % uint32(len(b.brokers)))
	for i := range b.brokers {
		broker := b.brokers[(first+i)%len(b.brokers)]
		_, err := b.transport.RoundTrip(ctx, broker, &metadata.Request{})
		if err == nil {
			b.chosen.Store(&broker)
			return broker, nil
		}
		if failure == nil || failedToDial(failure) { // a refused login tells the user more
			failure = err
		}
	}
	return nil, failure
}

func failedToDial(err error) bool {
	var network *net.OpError
	return errors.As(err, &network) && network.Op == "dial"
}
