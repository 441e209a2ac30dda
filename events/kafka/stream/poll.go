package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	pollWait = 5 * time.Second
	// polledBytes is each partition's part of a poll. One with more to read fetches by itself.
	polledBytes = 64 << 10
	// mostPolled is how many polls a reader may fall behind before it is left out of them.
	mostPolled = 8
)

// A Poller waits for new records in many partitions of a topic with one request to each broker. A
// request for each partition would cost the broker and this process more than the records do.
type Poller struct {
	cluster *Cluster
	topic   string
	ctx     context.Context
	polls   sync.WaitGroup

	mu       sync.Mutex
	byLeader map[int32][]*seat // a leader is here for as long as its polls go on
}

// NewPoller returns a poller that lasts until ctx ends.
func (c *Cluster) NewPoller(ctx context.Context, topic string) *Poller {
	return &Poller{cluster: c, topic: topic, ctx: ctx, byLeader: map[int32][]*seat{}}
}

// Wait returns once the poller's context has ended and its requests have returned.
func (p *Poller) Wait() { p.polls.Wait() }

// A Tail reads one partition, for one goroutine. While it keeps up, the poller reads ahead for it.
type Tail struct {
	poller    *Poller
	partition int
	expected  int64 // the offset after the last batch that Fetch returned
	*seat           // nil while it fetches by itself
}

// A seat is a tail's place in the polls. The poller's lock guards its fields.
type seat struct {
	partition int
	next      int64
	asked     bool // it has been in a poll, so one is under way until it has left
	left      bool
	results   chan polled
}

type polled struct {
	batch Batch
	err   error
}

// Tail returns a reader of one partition. Close it when done.
func (p *Poller) Tail(partition int) *Tail { return &Tail{poller: p, partition: partition} }

// Close leaves the polls. A later Fetch joins them again.
func (t *Tail) Close() {
	if t.seat != nil {
		t.poller.mu.Lock()
		t.left = true
		t.poller.mu.Unlock()
		t.seat = nil
	}
}

// Fetch is Cluster.Fetch.
func (t *Tail) Fetch(ctx context.Context, offset int64, wait time.Duration, b *Batch) error {
	if offset != t.expected {
		t.Close()
	}
	var err error
	if t.polling() {
		err = t.receive(ctx, offset, wait, b)
	} else {
		err = t.fetchAlone(ctx, offset, wait, b)
	}
	if err != nil {
		t.Close()
	}
	t.expected = b.Next
	return err
}

// polling reports whether the polls have something for the tail, or will have once a record comes.
func (t *Tail) polling() bool {
	if t.seat == nil {
		return false
	}
	t.poller.mu.Lock()
	defer t.poller.mu.Unlock()
	if t.left && len(t.results) == 0 {
		t.seat = nil
		return false
	}
	return t.asked
}

// fetchAlone is also for a tail that has joined while a poll was waiting, since that cannot be added to.
func (t *Tail) fetchAlone(ctx context.Context, offset int64, wait time.Duration, b *Batch) error {
	p := t.poller
	if err := p.cluster.Fetch(ctx, p.topic, t.partition, offset, wait, b); err != nil {
		return err
	}
	if b.Next < b.End {
		t.Close()
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.seat == nil {
		t.seat = &seat{partition: t.partition, results: make(chan polled, mostPolled)}
		p.join(t.seat, b.leader)
	}
	if !t.asked {
		t.next = b.Next
	}
	return nil
}

func (t *Tail) receive(ctx context.Context, offset int64, wait time.Duration, b *Batch) error {
	b.Release()
	b.Next = offset
	var result polled
	select {
	case result = <-t.results: // which comes first even if there is no time to wait
	default:
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case result = <-t.results:
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if result.err != nil {
		return fmt.Errorf("fetch %s[%d] at %d: %w", t.poller.topic, t.partition, offset, result.err)
	}
	from := &result.batch
	b.buffers = from.buffers
	b.pool = from.pool
	// The tail's own last fetch may have brought some of the same records.
	b.Records = slices.DeleteFunc(from.Records, func(r Record) bool { return r.Offset < offset })
	b.Next = max(offset, from.Next)
	b.End = max(b.Next, from.End)
	return nil
}

// join adds a seat to the next poll of its leader. The caller holds the lock.
func (p *Poller) join(s *seat, leader int32) {
	seats, running := p.byLeader[leader]
	p.byLeader[leader] = append(seats, s)
	if running {
		return
	}
	p.polls.Go(func() {
		for seats, wants := p.nextPoll(leader); len(seats) > 0; seats, wants = p.nextPoll(leader) {
			p.deliver(seats, p.poll(wants))
		}
	})
}

// nextPoll returns who is in it, and what each asks for. With nobody, the leader's polls end.
func (p *Poller) nextPoll(leader int32) (seats []*seat, wants []want) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seats = slices.DeleteFunc(p.byLeader[leader], func(s *seat) bool { return s.left })
	p.byLeader[leader] = seats
	if len(seats) == 0 {
		delete(p.byLeader, leader)
	}
	wants = make([]want, len(seats))
	for i, s := range seats {
		s.asked = true
		wants[i] = want{partition: s.partition, offset: s.next}
	}
	return seats, wants
}

// poll returns a result for each partition that was asked for.
func (p *Poller) poll(wants []want) []polled {
	c := p.cluster
	results := make([]polled, len(wants))
	e := c.newFetch(p.topic, wants, pollWait, polledBytes)
	err := c.call(p.ctx, pollWait, e)
	var answers []answer
	if err == nil {
		defer c.buffers.Put(e.response)
		answers, err = c.readAnswers(e.response.wire, wants)
	}
	for i := range results {
		r := &results[i]
		r.batch.Next = wants[i].offset
		r.err = err
		if err == nil {
			r.err = c.copyAnswer(&r.batch, &answers[i])
		}
	}
	return results
}

// copyAnswer gives a batch its own copy of one partition's records.
func (c *Cluster) copyAnswer(b *Batch, a *answer) error {
	if len(a.records) > 0 {
		b.pool = &c.smallBuffers
		b.buffers = b.pool.Get().(*buffers)
		b.buffers.wire = append(b.buffers.wire[:0], a.records...)
		a.records = b.buffers.wire
	}
	return c.fill(b, a)
}

func (p *Poller) deliver(seats []*seat, results []polled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range seats {
		r := &results[i]
		leaves := r.err != nil || r.batch.Next < r.batch.End
		if s.left || !leaves && r.batch.Next == s.next {
			continue
		}
		s.next = r.batch.Next
		s.left = leaves || len(s.results) == mostPolled-1
		s.results <- *r
	}
}
