package stream_test

import (
	"net"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

// hangsUp returns the address of a proxy whose broker is down.
func hangsUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			connection.Close()
		}
	}()
	return listener.Addr().String()
}

func TestOneBrokerThatAnswersIsEnough(t *testing.T) {
	r := newRig(t)
	ctx := rig.Context(t)
	config := stream.Config{Brokers: []string{hangsUp(t), r.Broker.Addrs[0], hangsUp(t)}, Prefix: r.Prefix}
	c, err := stream.Connect(ctx, config)
	rig.Must(t, err)
	defer c.Close()
	for i := range 2 * len(config.Brokers) {
		partitions, err := c.Partitions(ctx, c.Topics.Events)
		rig.Must(t, err)
		rig.Equal(t, partitions, 3)
		offset, err := c.Append(ctx, c.Topics.Control, 0, []stream.Record{{}})
		rig.Must(t, err)
		rig.Equal(t, offset, int64(i))
		c.Reconnect()
	}
}

func TestEveryBrokerIsNamedIfNoneAnswers(t *testing.T) {
	brokers := []string{hangsUp(t), hangsUp(t)}
	_, err := stream.Connect(rig.Context(t), stream.Config{Brokers: brokers})
	rig.Fails(t, err, stream.ErrUnreachable, brokers[0]+","+brokers[1])
}
