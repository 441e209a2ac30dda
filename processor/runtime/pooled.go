package runtime

import (
	"context"
	"runtime"
	"sync"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// pooledControl is a cluster that sends the commands of several workers in one request. One fetch
// wakes them all, and a request for each would cost about a tenth more under steady load.
type pooledControl struct {
	*stream.Cluster
	mu   sync.Mutex
	next *pooledRequest // that is still open to more records
}

type pooledRequest struct {
	records []stream.Record
	done    chan struct{}
	err     error
}

// Publish is Cluster.Publish.
func (c *pooledControl) Publish(ctx context.Context, topic string, partition int, records []stream.Record) error {
	if topic != c.Topics.Control {
		return c.Cluster.Publish(ctx, topic, partition, records)
	}
	c.mu.Lock()
	first := c.next == nil
	if first {
		c.next = &pooledRequest{done: make(chan struct{})}
	}
	request := c.next
	request.records = append(request.records, records...)
	c.mu.Unlock()

	if first {
		runtime.Gosched() // to the workers that are ready to run; nobody is waited for
		c.mu.Lock()
		c.next = nil
		c.mu.Unlock()
		request.err = c.Cluster.Publish(ctx, topic, partition, request.records)
		close(request.done)
		return request.err
	}
	select {
	case <-request.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if request.err != nil { // which may be the end of the first worker's context
		return c.Cluster.Publish(ctx, topic, partition, records)
	}
	return nil
}
