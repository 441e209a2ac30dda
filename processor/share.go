package processor

import (
	"runtime"
	"sync/atomic"
)

// A share is one worker's part of what a process has.
type share struct {
	cacheBytes int
	// work bounds what a successor, on a machine like this one, would have to fold again.
	work int64
}

// memory divides the cache between the two folds. Each may have half, and more while the other leaves it.
type memory struct {
	limit int
	used  [2]atomic.Int64 // by each fold
}

// shareOf returns the share of one of a fold's workers.
func (m *memory) shareOf(fold, workers int) share {
	workers = max(1, workers)
	other := min(int(m.used[1-fold].Load()), m.limit/2)
	cores := min(runtime.GOMAXPROCS(0), workers) // a partition uses one at most
	return share{cacheBytes: (m.limit - other) / workers, work: workPerCore * int64(cores) / int64(workers)}
}
