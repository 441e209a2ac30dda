package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/store"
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
	changelog.Kafka
	Committed(ctx context.Context, group, topic string) (map[int]stream.Commit, error)
	Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, b *stream.Batch) error
}

// input is a worker's partition. It may read ahead, until it is closed.
type input interface {
	Fetch(ctx context.Context, offset int64, wait time.Duration, b *stream.Batch) error
	Wake()
	Close()
}

// A fold is one of the two pure folds, fitted to a partition. It queues its outputs in the outbox.
type fold interface {
	// record may leave its work for drain, which comes before any other call.
	record(r *stream.Record) error
	drain() error
	apply(e *admin.Entry) error
	// queue adds the outputs that it has held back, if they are due or all is set. It returns when it
	// next needs a call, or the zero time.
	queue(now time.Time, all bool) (time.Time, error)
	// put writes what has changed to the store.
	put()
	// age returns what a checkpoint at the present clock must keep of old values.
	age() store.Age
	// restate begins to publish again, to some topics, all that the state can tell.
	restate(topics []newTopic) (restatement, error)
}

// A worker owns one partition. It fetches, folds and publishes commands, one after another. Its
// checkpoints and its other outputs are written beside that.
type worker struct {
	kind      *foldKind
	partition int
	kafka     kafka
	input     input
	admin     *admin.Log
	store     *store.Partition
	log       hclog.Logger
	metrics   *metrics
	gauges    workerGauges
	now       func() time.Time
	start     func(work func()) sinks.Job
	share     func() share
	topicIDs  func() topicIDs
	// commit is told an input offset below which all outputs are published.
	commit func(stream.Commit)
	visits visits
	health health
	desks  *sync.Pool

	fold     fold // nil until restored
	position position
	// published is an offset below which an earlier owner has published the outputs.
	published int64
	offset    int64 // of the record at hand
	appended  int64 // its own time, which may lie before the position's clock
	policy    *policy.Policy
	outbox    sinks.Outbox
	batch     stream.Batch
	verified  bool // that the input is the log which the position belongs to

	schedule schedule
	writing  *writing
	rebuild  *rebuild
	commits  []pendingCommit

	queueAt, markedAt, clockWarnedAt time.Time
	// answered holds the append times of the events whose commands are in the outbox.
	answered []int64
}

// step does one round of work. Its fetch ends with wake, and the rest with ctx. After an error it
// may be called again: what it cannot trust, it has dropped.
func (w *worker) step(ctx, wake context.Context, limits share) error {
	w.store.Limits.MemoryBytes = limits.memoryBytes
	w.batch.Bytes = limits.fetchBytes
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
	if err := w.rebuildSome(); err != nil {
		w.drop()
		return err
	}
	if !w.store.Checkpointed() { // from now on, an empty changelog means a lost one
		if err := w.checkpointNow(ctx, outputsWait); err != nil {
			w.drop()
			return err
		}
	}
	if err := w.input.Fetch(wake, w.position.next, w.patience(), &w.batch); err != nil {
		w.verified = false
		return err
	}
	err := w.foldBatch(ctx)
	if err == nil {
		w.repairMarker()
		err = w.keepUp(ctx, limits)
	}
	if err != nil {
		w.drop()
		return err
	}
	w.gauges.lag.Set(float64(w.lag()))
	w.gauges.pastCheckpoint.Set(float64(w.pastCheckpoint()))
	return nil
}

// keepUp follows each batch. It publishes, lets visitors in, and begins a checkpoint if one is due.
func (w *worker) keepUp(ctx context.Context, limits share) error {
	if err := w.publish(ctx, false); err != nil {
		return err
	}
	w.noteHealth()
	outOfRoom := w.store.Size().Unsaved > limits.memoryBytes
	if err := w.endCheckpoint(outOfRoom); err != nil {
		return err
	}
	checkpointDue := w.checkpointDue(limits)
	if !checkpointDue && !w.schedule.flushDue(w.now()) && !w.aVisitWantsFlush() {
		w.reportSent()
		return nil
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	if checkpointDue {
		if err := w.beginCheckpoint(ctx, outputsWait); err != nil {
			return err
		}
	}
	w.reportSent()
	// A large batch changes most sessions, and each would be in memory twice until the checkpoint had ended.
	return w.endCheckpoint(w.behind())
}

// drop forgets the fold, so that the next step restores it.
func (w *worker) drop() {
	if w.writing != nil {
		w.writing.ended(sinks.Forever)
		w.writing = nil
	}
	w.endRebuild()
	w.outbox.Close()
	w.commits = nil
	w.visits.forgetMarks()
	w.fold = nil
	w.input.Close()
	w.store.Close()
}

// patience is how long a fetch may wait before something else is due.
func (w *worker) patience() time.Duration {
	if w.aVisitWantsFlush() || w.mayRebuild() {
		return 0
	}
	now := w.now()
	checkpointAt := w.schedule.checkpointAt(w.store.Size().Changed)
	if w.writing != nil {
		checkpointAt = now.Add(writingWait)
	}
	wait := idleWait
	for _, due := range [...]time.Time{w.queueAt, w.schedule.flushAt(), checkpointAt} {
		if !due.IsZero() {
			wait = min(wait, due.Sub(now))
		}
	}
	return max(0, wait)
}

// lag is how many records the input had beyond the position, at the last fetch.
func (w *worker) lag() int64 { return max(0, w.batch.End-w.position.next) }

// behind reports whether the input has more than a batch or two to go.
func (w *worker) behind() bool { return w.lag() >= 2000 }

// touch notes a change that no input made.
func (w *worker) touch() { w.schedule.touch(w.now(), 0, 0) }

// refolding reports whether an earlier owner has published the outputs of the record at hand.
func (w *worker) refolding() bool { return w.offset < w.published }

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
		w.position.last = lastRecordOf(last)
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
