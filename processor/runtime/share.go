package runtime

import (
	"runtime"
	"sync/atomic"
)

// A share is one worker's part of what a process has.
type share struct {
	cacheBytes int
	// spareBytes is the fold's memory that the workers without a loan leave.
	spareBytes int
	// work bounds what a successor, on a machine like this one, would have to fold again.
	work int64
}

// memory divides the cache between the two folds. Each may have half, and more while the other leaves it.
type memory struct {
	limit int
	used  [2]atomic.Int64 // by each fold
	// unborrowed is the part of used that workers without a loan hold.
	unborrowed [2]atomic.Int64
}

// A holding is what one worker has in memory.
type holding struct{ bytes, unborrowed int }

// change notes that a worker of a fold now holds another amount.
func (m *memory) change(fold int, from, to holding) {
	m.used[fold].Add(int64(to.bytes - from.bytes))
	m.unborrowed[fold].Add(int64(to.unborrowed - from.unborrowed))
}

func (w *worker) holding() holding {
	bytes := w.store.Size().Bytes
	if w.loan.held {
		return holding{bytes: bytes}
	}
	return holding{bytes: bytes, unborrowed: bytes}
}

// shareOf returns the share of one of a fold's workers.
func (m *memory) shareOf(fold, workers int) share {
	workers = max(1, workers)
	limit := m.limit - min(int(m.used[1-fold].Load()), m.limit/2)
	cores := min(runtime.GOMAXPROCS(0), workers) // a partition uses one at most
	return share{
		cacheBytes: limit / workers,
		spareBytes: limit - int(m.unborrowed[fold].Load()),
		work:       workPerCore * int64(cores) / int64(workers),
	}
}
