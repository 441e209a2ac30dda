package runtime

import (
	"context"
	"slices"
	"sync"
)

// A visit is another goroutine's turn with a worker's state. It comes between two batches, once the
// worker has folded the input below an offset and published all its outputs.
type visit struct {
	covers int64
	do     func()
	done   chan struct{}
}

type visits struct {
	mu      sync.Mutex
	waiting []*visit
}

// visit has the worker call do, which must be quick. If it returns an error, do was not called.
func (w *worker) visit(ctx context.Context, covers int64, do func()) error {
	v := &visit{covers: covers, do: do, done: make(chan struct{})}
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

func (vs *visits) anyCoveredBy(next int64) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return slices.ContainsFunc(vs.waiting, func(v *visit) bool { return v.covers <= next })
}

func (vs *visits) admit(next int64) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.waiting = slices.DeleteFunc(vs.waiting, func(v *visit) bool {
		if v.covers > next {
			return false
		}
		v.do()
		close(v.done)
		return true
	})
}
