package runtime

import (
	"context"
	"sync/atomic"
)

const (
	// A partition with this many records to go is far behind. The queue ends in a checkpoint, after which
	// each session is read from disk again, and a shorter lag would not repay that.
	farBehind = 50_000
	// largestFetch is for such a partition. The more events of a session that a batch holds, the less
	// often that session is decoded.
	largestFetch = 8 << 20
)

// A catchUpQueue holds the workers that are far behind. If they all ran at once, each in its own share
// of memory, they would fetch small batches, and read and write most sessions for every event. So one
// runs for each core, in the memory of them all. With little memory, that more than halves the cost of catching up.
type catchUpQueue struct {
	running chan struct{}
	members atomic.Int64 // running or waiting
}

// needsQueue reports whether the worker is far behind, or was and has yet to catch up.
func (w *worker) needsQueue(wasInIt bool) bool {
	if w.fold == nil || !w.verified {
		return false
	}
	return w.lag() >= farBehind || wasInIt && w.behind()
}

// catchUp waits for the worker's place, and steps it until its next checkpoint or the end of its lag.
func (q *catchUpQueue) catchUp(ctx, owned context.Context, w *worker, step func(share) error) error {
	if err := w.freeMemory(ctx); err != nil {
		return err
	}
	w.batch.Release()
	q.members.Add(1)
	defer q.members.Add(-1)
	w.health.setQueued(true, w.now())
	select {
	case q.running <- struct{}{}:
		w.health.setQueued(false, w.now())
		defer func() { <-q.running }()
	case <-owned.Done():
		return owned.Err()
	}
	for {
		limits := w.share()
		limits.memoryBytes = max(limits.memoryBytes, limits.memoryBytes*int(q.members.Load())/cap(q.running))
		limits.fetchBytes = min(largestFetch, limits.memoryBytes/4)
		err := step(limits)
		if checkpointed := !w.schedule.unsaved.any(); err != nil || checkpointed {
			return err
		}
		if !w.behind() {
			return w.freeMemory(ctx)
		}
	}
}

// freeMemory leaves a worker's share to the others, unless it holds little of that.
func (w *worker) freeMemory(ctx context.Context) error {
	if w.store.Size().Total <= w.share().memoryBytes/8 {
		return nil
	}
	err := w.checkpointNow(ctx, outputsWait)
	if err != nil {
		w.drop()
	}
	return err
}
