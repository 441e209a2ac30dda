// Package emitter delivers events in the background: from a bounded buffer, in each
// session's order, retrying until they are acknowledged. A full buffer loses no spend.
package emitter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// Why an event was not delivered.
var (
	ErrFull   = errors.New("the event buffer is full")
	ErrClosed = errors.New("the emitter is closed")
)

// Config sizes an Emitter. The zero value is usable.
type Config struct {
	// MaxEvents is how many may wait before all but usage is refused. The default is 10,000.
	MaxEvents int
	// MaxBytes is how much may wait before other events give way to usage, and usage is
	// merged. The default is 32 MiB.
	MaxBytes int
	Log      hclog.Logger
	// Failed, unless nil, is called after each attempt that fails, once Failure reports it.
	Failed func()
}

// Position is where an event landed. A retry may have left an earlier copy too.
type Position struct {
	Partition int
	Offset    int64
}

// Stats counts events since the emitter began. Failure is the error of an attempt
// that is being retried, and nil while delivery works.
type Stats struct {
	Pending, Delivered, Dropped int
	Failure                     error
}

// An Emitter is safe for concurrent use.
type Emitter struct {
	to     Destination
	config Config
	cancel context.CancelFunc
	group  sync.WaitGroup

	mu       sync.Mutex
	queues   []*queue // one queue with no sender until the partition count is known
	bytes    int
	loose    int // bytes that makeRoom may change and has not seen yet
	serial   int64
	stats    Stats
	closed   bool
	grouping int           // how many calls of Together are running
	progress chan struct{} // closed and replaced after every attempt
}

// A queue holds what waits for one partition. An entry leaves it only after its callback has run.
type queue struct {
	entries []entry
	sending int // how many of them, from the first, are being sent
	failure error
	wake    chan struct{}
}

type entry struct {
	record stream.Record
	serial int64
	spend  bool
	done   func(Position, error)
}

// New starts an emitter, even while the destination is down. Close it.
func New(to Destination, config Config) *Emitter {
	config.MaxEvents = cmp.Or(config.MaxEvents, 10_000)
	config.MaxBytes = cmp.Or(config.MaxBytes, 32<<20)
	config.Log = cmp.Or(config.Log, hclog.NewNullLogger())
	ctx, cancel := context.WithCancel(context.Background())
	e := &Emitter{to: to, config: config, cancel: cancel, queues: []*queue{{}}, progress: make(chan struct{})}
	e.group.Go(func() { e.open(ctx) })
	return e
}

// Emit queues an event and never waits. An error means that the event is invalid or has no
// room, and is counted as dropped. Otherwise done, unless nil, is called exactly once from
// another goroutine, and must not block. Give the event an ID, so that a retry is harmless.
//
// A usage with no done always has room, though in a long outage it may go as part of a sum. An
// event with one goes as it is or not at all, so that its owner can keep it and try again.
func (e *Emitter) Emit(event *events.Event, done func(Position, error)) error {
	record, err := Record(event)
	item := entry{record: record, spend: event.Type == events.Usage, done: done}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		err = e.admit(item)
	}
	if err != nil {
		e.stats.Dropped++
		return err
	}
	e.serial++
	item.serial = e.serial
	e.stats.Pending++
	e.bytes += len(record.Value)
	if done == nil {
		e.loose += len(record.Value)
	}
	e.enqueue(item)
	return nil
}

func (e *Emitter) admit(item entry) error {
	if e.closed {
		return ErrClosed
	}
	fits := func() bool { return e.bytes+len(item.record.Value) <= e.config.MaxBytes }
	if !item.spend {
		if e.stats.Pending >= e.config.MaxEvents || !fits() {
			return ErrFull
		}
		return nil
	}
	// Making room reads the whole buffer, so it waits until there is enough to gain.
	if !fits() && e.loose >= e.config.MaxBytes/16 {
		e.makeRoom()
	}
	if !fits() && item.done != nil {
		return ErrFull
	}
	return nil
}

func (e *Emitter) enqueue(item entry) {
	q := e.queues[stream.Home(string(item.record.Key), len(e.queues))]
	q.entries = append(q.entries, item)
	if e.grouping == 0 {
		q.wakeSender()
	}
}

func (q *queue) wakeSender() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Together lets the events that a function emits leave in one batch. The function must not wait,
// since others' events may leave only when it returns.
func (e *Emitter) Together(emit func()) {
	e.mu.Lock()
	e.grouping++
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.grouping--
		for _, q := range e.queues {
			if len(q.entries) > q.sending {
				q.wakeSender()
			}
		}
	}()
	emit()
}

// open learns the partition count, and deals out what was queued meanwhile.
func (e *Emitter) open(ctx context.Context) {
	early := e.queues[0]
	var count int
	// Nothing can be sent without the count, so even a refusal is tried again.
	err := stream.Retry(ctx, e.config.Log, "find the partitions of the events topic", func() (err error) {
		count, err = e.to.Partitions(ctx)
		e.attempted(early, err)
		if err != nil {
			return errors.New(err.Error())
		}
		return nil
	})
	if err != nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queues = make([]*queue, count)
	for partition := range e.queues {
		q := &queue{wake: make(chan struct{}, 1)}
		e.queues[partition] = q
		e.group.Go(func() { e.send(ctx, partition, q) })
	}
	for _, item := range early.entries {
		e.enqueue(item)
	}
}

func (e *Emitter) send(ctx context.Context, partition int, q *queue) {
	for ctx.Err() == nil {
		var batch batch
		e.mu.Lock()
		for _, item := range q.entries {
			if !batch.add(item.record) {
				break
			}
		}
		q.sending = len(batch.records)
		sent := q.entries[:q.sending]
		e.mu.Unlock()
		if len(sent) == 0 {
			select {
			case <-q.wake:
			case <-ctx.Done():
			}
			continue
		}
		var first int64
		err := stream.Retry(ctx, e.config.Log, "send events", func() (err error) {
			first, err = e.to.Append(ctx, partition, batch.records)
			e.attempted(q, err)
			return err
		})
		if err != nil && ctx.Err() != nil {
			return
		}
		if err != nil {
			e.config.Log.Error("events were refused and are dropped", "events", len(sent), "error", err)
		}
		e.finish(q, sent, Position{partition, first}, err)
	}
}

func (e *Emitter) attempted(q *queue, err error) {
	e.mu.Lock()
	q.failure = err
	e.announce()
	e.mu.Unlock()
	if err != nil && e.config.Failed != nil {
		e.config.Failed()
	}
}

func (e *Emitter) announce() {
	close(e.progress)
	e.progress = make(chan struct{})
}

// finish reports on the head of a queue and removes it.
func (e *Emitter) finish(q *queue, head []entry, at Position, err error) {
	size := 0
	for _, item := range head {
		if item.done != nil {
			item.done(at, err)
		}
		at.Offset++
		size += len(item.record.Value)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(q.entries[:len(head)])
	q.entries = q.entries[len(head):]
	q.sending = 0
	q.failure = nil
	e.bytes -= size
	e.stats.Pending -= len(head)
	if err == nil {
		e.stats.Delivered += len(head)
	} else {
		e.stats.Dropped += len(head)
	}
	e.announce()
}

// Stats returns the counts so far.
func (e *Emitter) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	stats := e.stats
	for _, q := range e.queues {
		stats.Failure = cmp.Or(stats.Failure, q.failure)
	}
	return stats
}

// Failure is the error that is holding up a session's events, or nil.
func (e *Emitter) Failure(sessionID string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.queues[stream.Home(sessionID, len(e.queues))].failure
}

// Flush waits until every event emitted before the call is delivered or dropped.
func (e *Emitter) Flush(ctx context.Context) error {
	e.mu.Lock()
	last := e.serial
	for slices.ContainsFunc(e.queues, func(q *queue) bool { return len(q.entries) > 0 && q.entries[0].serial <= last }) {
		progress := e.progress
		e.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			stats := e.Stats()
			return fmt.Errorf("%d events are not delivered: %w", stats.Pending, cmp.Or(stats.Failure, ctx.Err()))
		}
		e.mu.Lock()
	}
	e.mu.Unlock()
	return nil
}

// Close flushes until ctx ends. What is left then is dropped, with ErrClosed.
func (e *Emitter) Close(ctx context.Context) error {
	e.mu.Lock()
	again := e.closed
	e.closed = true
	e.mu.Unlock()
	if again {
		return nil
	}
	err := e.Flush(ctx)
	e.cancel()
	e.group.Wait()
	for partition, q := range e.queues {
		e.finish(q, q.entries, Position{Partition: partition}, ErrClosed)
	}
	return err
}
