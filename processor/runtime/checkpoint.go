package runtime

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/state/store"
)

// writingWait is the longest fetch while a checkpoint is on its way, so that its end is seen soon.
const writingWait = 100 * time.Millisecond

// A job runs beside a worker. It reports whether it has ended, after waiting for that if asked to.
type job func(wait bool) (ended bool)

func inGoroutine(work func()) job {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return func(wait bool) bool {
		if wait {
			<-done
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
	ended   job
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
	crowded := size.Unsaved > room
	muchToRefold := w.schedule.unsaved.work() >= limits.work
	return crowded || muchToRefold || !w.now().Before(w.schedule.checkpointAt(size.Changed))
}

// beginCheckpoint follows a flush, so no checkpoint covers an event whose outputs could be lost.
func (w *worker) beginCheckpoint(ctx context.Context) {
	w.fold.put()
	current := &writing{
		Checkpoint: w.store.Begin(w.position.encode(), w.position.Clock, w.fold.age()),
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
}

// endCheckpoint takes the result of the checkpoint on its way, if it has one or wait is set.
func (w *worker) endCheckpoint(wait bool) error {
	current := w.writing
	if current == nil || !current.ended(wait) {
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
	return w.checkpointNow(ctx)
}

// checkpointNow flushes and checkpoints while the fold waits.
func (w *worker) checkpointNow(ctx context.Context) error {
	if err := w.endCheckpoint(true); err != nil {
		return err
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	w.beginCheckpoint(ctx)
	return w.endCheckpoint(true)
}
