package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pollWait = 5 * time.Second
	// polledBytes is each partition's part of a poll. One with more to read fetches by itself.
	polledBytes = 64 << 10
	// mostPolled is how many polls a reader may fall behind before it is left out of them.
	mostPolled = 8
	// joinWait is how long a poll may go on waiting without a reader that has just joined.
	joinWait = 10 * time.Millisecond
)

// A Poller waits for new records in many partitions of a topic with one request to each broker. A
// request for each partition would cost the broker and this process more than the records do.
type Poller struct {
	cluster *Cluster
	topic   string
	ctx     context.Context
	polls   sync.WaitGroup

	mu       sync.Mutex
	byLeader map[int32]*leaderPolls // a leader is here for as long as its polls go on
}

// leaderPolls are the polls of one broker, one after another. The poller's lock guards its fields.
type leaderPolls struct {
	members []*membership
	ctx     context.Context
	cancel  context.CancelFunc // gives up on the poll that is under way
	joined  bool               // since that began
}

// NewPoller returns a poller that lasts until ctx ends.
func (c *Cluster) NewPoller(ctx context.Context, topic string) *Poller {
	return &Poller{cluster: c, topic: topic, ctx: ctx, byLeader: map[int32]*leaderPolls{}}
}

// Wait returns once the poller's context has ended and its requests have returned.
func (p *Poller) Wait() { p.polls.Wait() }

// A Tail reads one partition, for one goroutine. While it keeps up, the poller reads ahead for it.
type Tail struct {
	poller    *Poller
	partition int
	expected  int64       // the offset after the last batch that Fetch returned
	member    *membership // nil while it fetches by itself
	timer     *time.Timer
	woken     chan struct{}
}

// A membership is a tail's place in the polls.
type membership struct {
	partition int
	next      int64
	withheld  int64
	left      atomic.Bool // no more results will come
	results   chan polled
}

type polled struct {
	batch Batch
	err   error
}

// Tail returns a reader of one partition. Close it when done.
func (p *Poller) Tail(partition int) *Tail {
	return &Tail{poller: p, partition: partition, timer: time.NewTimer(0), woken: make(chan struct{}, 1)}
}

// Close leaves the polls. A later Fetch joins them again.
func (t *Tail) Close() {
	if t.member != nil {
		t.member.left.Store(true)
		t.member = nil
	}
}

// Wake ends the wait of the Fetch that is under way, or else of the next. Any goroutine may call it.
func (t *Tail) Wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

// Fetch is Cluster.Fetch, but may return no records before its wait is over.
func (t *Tail) Fetch(ctx context.Context, offset int64, wait time.Duration, b *Batch) error {
	drained := t.member != nil && t.member.left.Load() && len(t.member.results) == 0
	if drained || offset != t.expected {
		t.Close()
	}
	var err error
	if t.member != nil {
		err = t.receive(ctx, offset, wait, b)
	} else {
		err = t.fetchAlone(ctx, offset, b)
	}
	if err != nil {
		t.Close()
	}
	t.expected = b.Next
	return err
}

// fetchAlone joins the polls once the tail has caught up.
func (t *Tail) fetchAlone(ctx context.Context, offset int64, b *Batch) error {
	p := t.poller
	if err := p.cluster.Fetch(ctx, p.topic, t.partition, offset, 0, b); err != nil || b.Next < b.End {
		return err
	}
	t.member = &membership{partition: t.partition, next: b.Next, results: make(chan polled, mostPolled)}
	p.join(t.member, b.leader)
	return nil
}

func (t *Tail) receive(ctx context.Context, offset int64, wait time.Duration, b *Batch) error {
	b.Release()
	b.Next = offset
	var result polled
	select {
	case result = <-t.member.results: // which comes first even if there is no time to wait
	default:
		t.timer.Reset(wait)
		select {
		case result = <-t.member.results:
		case <-t.timer.C:
			return nil
		case <-t.woken:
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
	b.Records = from.Records
	b.Next = from.Next
	b.End = max(b.Next, from.End)
	b.Withheld = from.Withheld
	return nil
}

// join adds a member to the next poll of its leader, and sees to it that one begins soon.
func (p *Poller) join(m *membership, leader int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	polls := p.byLeader[leader]
	if polls == nil {
		polls = new(leaderPolls)
		polls.ctx, polls.cancel = context.WithCancel(p.ctx)
		p.byLeader[leader] = polls
		p.polls.Go(func() { p.keepPolling(leader, polls) })
	}
	polls.members = append(polls.members, m)
	polls.joined = true
	time.AfterFunc(joinWait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if polls.joined {
			polls.cancel()
		}
	})
}

func (p *Poller) keepPolling(leader int32, polls *leaderPolls) {
	for {
		ctx, members, wants := p.nextPoll(leader, polls)
		if len(members) == 0 {
			return
		}
		results := p.poll(ctx, wants)
		givenUp := results[0].err != nil && ctx.Err() != nil && p.ctx.Err() == nil
		if !givenUp {
			deliver(members, results)
		}
	}
}

// nextPoll returns who is in it, and what each asks for. With nobody, the leader's polls end.
func (p *Poller) nextPoll(leader int32, polls *leaderPolls) (ctx context.Context, members []*membership, wants []want) {
	p.mu.Lock()
	defer p.mu.Unlock()
	polls.joined = false
	polls.members = slices.DeleteFunc(polls.members, func(m *membership) bool { return m.left.Load() })
	if len(polls.members) == 0 {
		delete(p.byLeader, leader)
		polls.cancel()
	} else if polls.ctx.Err() != nil {
		polls.ctx, polls.cancel = context.WithCancel(p.ctx)
	}
	wants = make([]want, len(polls.members))
	for i, m := range polls.members {
		wants[i] = want{partition: m.partition, offset: m.next}
	}
	return polls.ctx, polls.members, wants
}

// poll returns a result for each partition that was asked for.
func (p *Poller) poll(ctx context.Context, wants []want) []polled {
	c := p.cluster
	results := make([]polled, len(wants))
	e := c.newFetch(p.topic, wants, pollWait, polledBytes)
	err := c.call(ctx, pollWait, e)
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

func deliver(members []*membership, results []polled) {
	for i, m := range members {
		r := &results[i]
		behind := r.batch.Next < r.batch.End
		leaves := r.err != nil || behind || len(m.results) == mostPolled-1
		if !leaves && r.batch.Next == m.next && r.batch.Withheld == m.withheld {
			continue
		}
		m.next = r.batch.Next
		m.withheld = r.batch.Withheld
		// In this order, a tail that sees that it has left may miss this result, and then fetches it
		// again. In the other it could wait for one that never comes.
		if leaves {
			m.left.Store(true)
		}
		m.results <- *r
	}
}
