package runtime

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state"
)

const (
	// writingWait is the longest fetch while a checkpoint is on its way, so that its failure is seen soon.
	writingWait = 250 * time.Millisecond
	// overtakingWait is the longest while outputs wait for those of a report.
	overtakingWait = 10 * time.Millisecond
	// Once a report has held outputs up for so long, the fold waits too, so that they do not pile up.
	longestHold = time.Second
)

// An indexer is a fold that publishes what each checkpoint held. Both methods run beside the fold.
type indexer interface {
	// written hears of each value, with the offset of its part.
	written(part int64, key, value []byte)
	// checkpointed is called once the checkpoint has landed in [from, to).
	checkpointed(ctx context.Context, from, to int64)
}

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

// writing is a report on its way: its outputs, and then its checkpoint.
type writing struct {
	*state.Checkpoint
	beganAt   time.Time
	published atomic.Bool // its outputs
	ended     job
	err       error // valid once it has ended
}

// keepUp publishes what a batch has caused, and begins a report or a save if one is due.
func (w *worker) keepUp(ctx context.Context) error {
	if err := w.publish(ctx, false); err != nil {
		return err
	}
	if err := w.reviewLoan(ctx); err != nil {
		return err
	}
	limit := w.cacheBytes()
	roomAfterSave := limit * 5 / 8
	heldUp := w.writing != nil && !w.outbox.Empty() && w.now().Sub(w.writing.beganAt) >= longestHold
	if err := w.collect(heldUp || w.store.Size().Bytes > limit, roomAfterSave); err != nil || w.writing != nil {
		return err
	}
	now := w.now()
	size := w.store.Size()
	crowded := w.crowded(limit)
	saveDue := crowded || now.Sub(w.savedAt) >= saveEvery
	var err error
	switch {
	case w.schedule.settled() && !saveDue:
	case w.stored():
		w.savedAt = now
		err = w.store.Save(roomAfterSave)
	case crowded || w.schedule.work() >= w.share().work || w.store.RewriteLags():
		err = w.report(ctx, true, saveDue)
	case !now.Before(w.schedule.reportAt(size)):
		err = w.report(ctx, false, saveDue)
	}
	if err != nil || w.lag() < behind || w.loan.held {
		return err
	}
	// A large batch changes most sessions, and each would be in memory twice until the checkpoint had ended.
	return w.collect(true, roomAfterSave)
}

// stored reports whether the latest checkpoint has everything.
func (w *worker) stored() bool { return w.schedule.settled() && w.store.Size().Changed == 0 }

// crowded leaves the last eighth of a limit for what is folded while the rest is being saved.
func (w *worker) crowded(limit int) bool { return w.store.Size().Bytes > limit-limit/8 }

// report begins to publish everything, and then to write a checkpoint. Unless that must or should
// carry the changes, it only adds to the last one how far the outputs have been published.
func (w *worker) report(ctx context.Context, mustWrite, save bool) error {
	if err := w.publish(ctx, true); err != nil {
		return err
	}
	w.turns.rest(w.now())
	w.fold.put()
	w.position.published = max(w.position.published, w.position.next)
	worth := w.schedule.worthWriting(w.now(), w.store.Size().ChangedBytes)
	if !mustWrite && !worth && !w.store.Rewriting() {
		w.schedule.reported()
		w.checkpointed.published = w.position.published
		// The last offset is left for a checkpoint, so that whoever waits for a quiet log finds it stored.
		w.write(ctx, w.store.Repeat(w.checkpointed.encode()), w.position.next-1)
		return nil
	}
	checkpoint, err := w.store.Begin(w.position.encode(), w.position.Clock, w.fold.expired)
	if err != nil {
		return err
	}
	if save {
		checkpoint.PlanSave()
		w.savedAt = w.now()
	}
	w.checkpointed = w.position.clone()
	w.schedule.checkpointed()
	if w.store.Rewriting() {
		w.touch()
	}
	w.write(ctx, checkpoint, w.position.next)
	return nil
}

// write sends the outbox and a checkpoint while the worker goes on folding, and then commits an offset.
func (w *worker) write(ctx context.Context, checkpoint *state.Checkpoint, commit int64) {
	index, indexed := w.fold.(indexer)
	var written func(part int64, key, value []byte)
	if indexed {
		written = index.written
	}
	current := &writing{Checkpoint: checkpoint, beganAt: w.now()}
	w.writing = current
	outputs := w.outbox
	w.outbox = sinks.Outbox{Topics: outputs.Topics}
	current.ended = w.start(func() {
		current.err = outputs.Send(ctx, w.kafka)
		if current.err != nil {
			return
		}
		current.published.Store(true)
		current.err = checkpoint.Write(ctx, written)
		if current.err != nil {
			w.metrics.checkpoints.WithLabelValues(w.kind.name, "failed").Inc()
			return
		}
		w.metrics.checkpoints.WithLabelValues(w.kind.name, "landed").Inc()
		if indexed {
			index.checkpointed(ctx, checkpoint.From, checkpoint.To)
		}
		w.commit(commit)
		if err := checkpoint.Trim(ctx); err != nil && ctx.Err() == nil {
			w.log.Warn("cannot trim the changelog, so restores will take longer", "error", err)
		}
		current.err = checkpoint.Save()
	})
}

// collect takes the result of the checkpoint on its way, if it has one or wait is set. After a
// save, room bytes of the most recent state stay in memory.
func (w *worker) collect(wait bool, room int) error {
	current := w.writing
	if current == nil || !current.ended(wait) {
		return nil
	}
	w.writing = nil
	if current.err == nil {
		w.store.Finish(current.Checkpoint, room)
	}
	return current.err
}

// finish checkpoints and saves, so that the next owner has little to restore and nothing to refold.
func (w *worker) finish(ctx context.Context) error {
	defer w.drop()
	if w.fold == nil {
		return nil
	}
	return w.saveNow(ctx, 0)
}

// saveNow checkpoints and saves while the fold waits, and keeps room bytes in memory.
func (w *worker) saveNow(ctx context.Context, room int) error {
	if err := w.collect(true, room); err != nil {
		return err
	}
	w.savedAt = w.now()
	if w.stored() {
		return w.store.Save(room)
	}
	if err := w.report(ctx, true, true); err != nil {
		return err
	}
	return w.collect(true, room)
}
