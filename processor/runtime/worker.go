package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state"
)

const (
	// idleWait is the longest fetch, and so how soon an idle worker sees a missing marker.
	idleWait = 5 * time.Second
	// markerGrace is how long an entry's author has to write its markers.
	markerGrace = 3 * time.Second
)

// kafka is a cluster, or the simulation of one.
type kafka interface {
	admin.Kafka
	state.Log
	Committed(ctx context.Context, group, topic string) (map[int]int64, error)
	Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, b *stream.Batch) error
}

// input is a worker's partition. It may read ahead, until it is closed.
type input interface {
	Fetch(ctx context.Context, offset int64, wait time.Duration, b *stream.Batch) error
	Close()
}

// A fold is one of the two pure folds, fitted to a partition. It queues its outputs in the outbox.
type fold interface {
	// record may leave its work for drain, which comes before any other call.
	record(r *stream.Record) error
	drain() error
	apply(e *admin.Entry) error
	// flush queues what has been held back, if it is due or all is set. It returns when the fold
	// next needs a call, or the zero time.
	flush(now time.Time, all bool) (time.Time, error)
	// put writes what has changed to the store.
	put()
	expired(key, value []byte) bool
}

// A migrator is a fold that needs more than its stored state to take up from an earlier format.
type migrator interface {
	migrate(ctx context.Context) error
}

// A worker owns one partition: it fetches, folds and publishes, one after another. A checkpoint is
// written only when all its input's outputs are published, and the folding goes on meanwhile.
type worker struct {
	kind      *foldKind
	partition int
	kafka     kafka
	input     input
	admin     *admin.Log
	store     *state.Partition
	log       hclog.Logger
	metrics   *metrics
	now       func() time.Time
	start     func(work func()) job
	share     func() share
	turns     turns
	lender    *lender
	// commit is told an input offset below which all outputs are published. Any goroutine may call it.
	commit func(next int64)

	fold     fold // nil until restored
	position position
	offset   int64 // of the record at hand
	appended int64 // its own time, which may lie before the position's clock
	policy   *policy.Policy
	outbox   sinks.Outbox
	batch    stream.Batch
	gathered *gathered // those of its records that the fold has put off
	verified bool      // that the input is the log which the position belongs to

	loan         loan
	schedule     schedule
	checkpointed position // that of the latest checkpoint
	writing      *writing

	flushAt, markedAt, savedAt, clockWarnedAt time.Time
	// answered holds the append times of the events whose commands are in the outbox.
	answered []int64
}

// step does one round of work. Its fetch ends with wake, and the rest with ctx. After an error it
// may be called again: what it cannot trust, it has dropped.
func (w *worker) step(ctx, wake context.Context) error {
	if w.fold == nil {
		if err := w.restore(wake); err != nil {
			w.drop()
			return err
		}
	}
	if !w.verified {
		if err := w.verifyInput(wake); err != nil {
			return err
		}
	}
	w.borrow(wake)
	endTurn := w.takeTurn(wake)
	if err := w.input.Fetch(wake, w.position.next, w.patience(), &w.batch); err != nil {
		w.verified = false
		endTurn()
		if w.loan.held && wake.Err() == nil { // others could use the memory until this input is back
			w.drop()
		}
		return err
	}
	err := w.foldBatch(ctx)
	endTurn()
	if err == nil {
		w.metrics.lag(w).Set(float64(w.lag()))
		w.repairMarker()
		err = w.keepUp(ctx)
	}
	if err != nil {
		w.drop()
	}
	return err
}

// drop forgets the fold, so that the next step restores it.
func (w *worker) drop() {
	if w.writing != nil {
		w.writing.ended(true)
		w.writing = nil
	}
	w.fold = nil
	w.repay()
	w.input.Close()
	w.store.Close()
}

// patience is how long a fetch may wait before something else is due.
func (w *worker) patience() time.Duration {
	wait := idleWait
	now := w.now()
	if !w.flushAt.IsZero() {
		wait = min(wait, w.flushAt.Sub(now))
	}
	if !w.outbox.Empty() {
		wait = min(wait, overtakingWait)
	} else if w.writing != nil {
		wait = min(wait, writingWait)
	} else if !w.schedule.settled() {
		wait = min(wait, w.schedule.reportAt(w.store.Size()).Sub(now))
	}
	return max(0, wait+time.Millisecond-1) // brokers count whole milliseconds
}

// lag is how many records the input had beyond the position, at the last fetch.
func (w *worker) lag() int64 { return max(0, w.batch.End-w.position.next) }

// touch notes a change that no input made.
func (w *worker) touch() { w.schedule.touch(w.now(), 0, 0) }

// refolding reports whether an earlier owner has published the outputs of the record at hand.
func (w *worker) refolding() bool { return w.offset < w.position.published }

func (w *worker) foldBatch(ctx context.Context) error {
	records := w.batch.Records
	bytes := 0
	for i := range records {
		if err := w.foldRecord(ctx, &records[i]); err != nil {
			return fmt.Errorf("%s[%d] at offset %d: %w", w.kind.input, w.partition, records[i].Offset, err)
		}
		bytes += len(records[i].Value)
	}
	if err := w.fold.drain(); err != nil {
		return fmt.Errorf("%s[%d] before offset %d: %w", w.kind.input, w.partition, w.batch.Next, err)
	}
	if len(records) > 0 {
		last := &records[len(records)-1]
		w.position.last = witnessOf(last)
		w.checkClock(last)
	}
	if w.batch.Next != w.position.next {
		w.position.next = w.batch.Next
		w.schedule.touch(w.now(), len(records), bytes)
	}
	return nil
}

func (w *worker) foldRecord(ctx context.Context, r *stream.Record) error {
	w.offset = r.Offset
	w.appended = r.Time
	due, marker, err := w.position.Advance(ctx, w.admin, r)
	switch {
	case errors.Is(err, intake.ErrBadMarker):
		w.deadLetter(r, err)
		return nil
	case err != nil:
		return err
	case marker:
		return w.apply(due)
	}
	return w.fold.record(r)
}

func (w *worker) apply(entries []*admin.Entry) error {
	if err := w.fold.drain(); err != nil {
		return err
	}
	for _, e := range entries {
		w.policy = e.Policy
		if err := w.fold.apply(e); err != nil {
			return err
		}
	}
	return nil
}

// deadLetter sends a record to the dead-letter topic.
func (w *worker) deadLetter(r *stream.Record, cause error) {
	if w.refolding() {
		return
	}
	w.outbox.Add(w.outbox.Topics.Dead, 0, sinks.DeadLetter(w.kind.input, w.partition, r, cause))
	w.metrics.deadLetters.Inc()
	w.metrics.deadWarning.Do(func() {
		w.log.Warn("an unreadable record went to the dead-letter topic", "topic", w.outbox.Topics.Dead, "offset", r.Offset, "cause", cause)
	})
}

// repairMarker writes the marker that an operator's command did not live to write.
func (w *worker) repairMarker() {
	entries := w.admin.Entries()
	now := w.now()
	if w.position.Applied >= len(entries) {
		w.markedAt = time.Time{}
	} else if w.markedAt.IsZero() {
		w.markedAt = now
	} else if w.position.next >= w.batch.End && now.Sub(w.markedAt) >= markerGrace {
		w.markedAt = now
		w.outbox.Add(w.kind.input, w.partition, entries[len(entries)-1].Marker())
	}
}

// publish sends what the fold has caused. With all set it is for a report, which sends the rest beside
// the fold. Only commands may overtake that, since totals and summaries must arrive in order.
func (w *worker) publish(ctx context.Context, all bool) (err error) {
	send := w.outbox.Send
	if all || w.writing != nil && !w.writing.published.Load() {
		send = w.outbox.SendUrgent
	}
	w.flushAt, err = w.fold.flush(w.now(), all)
	if err == nil {
		err = send(ctx, w.kafka)
	}
	if err != nil {
		return err
	}
	for _, appended := range w.answered {
		w.metrics.latency.Observe(max(0, w.now().Sub(time.UnixMilli(appended)).Seconds()))
	}
	w.answered = w.answered[:0]
	return nil
}
