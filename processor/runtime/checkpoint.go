package runtime

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state/store"
)

const (
	// writingWait is the longest fetch while a checkpoint is on its way, so that its end is seen soon.
	writingWait = 100 * time.Millisecond
	// outputsWait is how long a checkpoint waits for the outputs before it. It takes in those that are late.
	outputsWait = 100 * time.Millisecond
	// lastOutputsWait is the same for a worker's last checkpoint, behind which no command waits.
	lastOutputsWait = 2 * time.Second
)

func inGoroutine(work func()) sinks.Job {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return func(patience time.Duration) bool {
		if patience > 0 {
			select {
			case <-done:
			case <-time.After(patience):
			}
		}
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

// writing is a checkpoint on its way.
type writing struct {
	*store.Checkpoint
	records int64 // that it covers, beyond the one before
	ended   sinks.Job
	err     error // valid once it has ended
}

func (w *worker) checkpointDue(limits share) bool {
	if w.writing != nil || !w.schedule.unsaved.any() {
		return false
	}
	size := w.store.Size()
	room := limits.memoryBytes
	if !w.behind() { // it goes on folding while the checkpoint is written
		room -= room / 4
	}
	crowded := size.Unsaved+w.outbox.Bytes() > room
	muchToRefold := w.schedule.unsaved.work() >= limits.work
	return crowded || muchToRefold || !w.now().Before(w.schedule.checkpointAt(size.Changed))
}

// beginCheckpoint follows a flush. Each output is then either in Kafka or in the checkpoint, so none
// can be lost.
func (w *worker) beginCheckpoint(ctx context.Context, patience time.Duration) error {
	if err := w.outbox.Await(ctx, patience); err != nil {
		return err
	}
	w.outbox.Save()
	w.fold.put()
	foldsAge := w.fold.age()
	age := func(key, value []byte) []byte {
		if key[0] == sinks.StoreTag {
			return value
		}
		return foldsAge(key, value)
	}
	current := &writing{
		Checkpoint: w.store.Begin(w.position.encode(), w.position.Clock, age),
		records:    w.schedule.unsaved.records,
	}
	w.schedule.unsaved = backlog{}
	w.writing = current
	current.ended = w.start(func() {
		current.err = current.Write(ctx)
		result := "landed"
		if current.err != nil {
			result = "failed"
		}
		w.metrics.checkpoints.WithLabelValues(w.kind.name, result).Inc()
	})
	return nil
}

// endCheckpoint takes the result of the checkpoint on its way, if it has one or wait is set.
func (w *worker) endCheckpoint(wait bool) error {
	current := w.writing
	var patience time.Duration
	if wait {
		patience = sinks.Forever
	}
	if current == nil || !current.ended(patience) {
		return nil
	}
	w.writing = nil
	if current.err != nil {
		return current.err
	}
	w.store.Finish(current.Checkpoint)
	if w.store.Rewriting() {
		w.touch()
	}
	return nil
}

// pastCheckpoint is how many records a successor would fold again.
func (w *worker) pastCheckpoint() int64 {
	if w.writing == nil {
		return w.schedule.unsaved.records
	}
	return w.schedule.unsaved.records + w.writing.records
}

// finish checkpoints, so that the next owner has nothing to fold again.
func (w *worker) finish(ctx context.Context) error {
	defer w.drop()
	if w.fold == nil {
		return nil
	}
	if !w.schedule.unsaved.any() {
		return w.endCheckpoint(true)
	}
	return w.checkpointNow(ctx, lastOutputsWait)
}

// checkpointNow flushes and checkpoints while the fold waits.
func (w *worker) checkpointNow(ctx context.Context, patience time.Duration) error {
	if err := w.endCheckpoint(true); err != nil {
		return err
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	if err := w.beginCheckpoint(ctx, patience); err != nil {
		return err
	}
	w.reportSent()
	return w.endCheckpoint(true)
}
