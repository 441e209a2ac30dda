package runtime

import (
	"context"
	"slices"
	"sync"

	"github.com/doomstop/doomstop/sinks"
)

// A visit is another goroutine's turn with a worker's state. It comes between two batches, once the
// worker has folded the input below an offset, and the topics that it needs have all the outputs.
type visit struct {
	covers int64
	needs  func(topic string) bool
	do     func()
	done   chan struct{}

	// Once it is flushed, it waits only for the records of its mark.
	flushed bool
	mark    sinks.Mark
}

func noTopic(string) bool    { return false }
func everyTopic(string) bool { return true }

type visits struct {
	mu      sync.Mutex
	waiting []*visit
}

// visit has the worker call do, which must be quick. If it returns an error, do was not called.
func (w *worker) visit(ctx context.Context, covers int64, needs func(topic string) bool, do func()) error {
	v := &visit{covers: covers, needs: needs, do: do, done: make(chan struct{})}
	w.visits.mu.Lock()
	w.visits.waiting = append(w.visits.waiting, v)
	w.visits.mu.Unlock()
	w.input.Wake()
	select {
	case <-v.done:
		return nil
	case <-ctx.Done():
	}
	w.visits.mu.Lock()
	defer w.visits.mu.Unlock()
	i := slices.Index(w.visits.waiting, v)
	if i < 0 {
		return nil
	}
	w.visits.waiting = slices.Delete(w.visits.waiting, i, i+1)
	return ctx.Err()
}

func (w *worker) wantsFlush(v *visit) bool {
	return !v.flushed && v.covers <= w.position.next && !w.lacks(v.needs)
}

func (w *worker) aVisitWantsFlush() bool {
	w.visits.mu.Lock()
	defer w.visits.mu.Unlock()
	return slices.ContainsFunc(w.visits.waiting, w.wantsFlush)
}

// markVisits follows a flush.
func (w *worker) markVisits(mark sinks.Mark) {
	w.visits.mu.Lock()
	defer w.visits.mu.Unlock()
	for _, v := range w.visits.waiting {
		if w.wantsFlush(v) {
			v.flushed = true
			v.mark = mark
		}
	}
}

// forgetMarks makes each visit wait for another flush.
func (vs *visits) forgetMarks() {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for _, v := range vs.waiting {
		v.flushed = false
	}
}

func (w *worker) admitVisits() {
	w.visits.mu.Lock()
	defer w.visits.mu.Unlock()
	w.visits.waiting = slices.DeleteFunc(w.visits.waiting, func(v *visit) bool {
		if !v.flushed || !w.outbox.Sent(v.mark, v.needs) {
			return false
		}
		v.do()
		close(v.done)
		return true
	})
}
