package runtime

import "sync/atomic"

// A share is one worker's part of what a process has.
type share struct {
	memoryBytes int
	fetchBytes  int // 0 is the usual
	// work bounds what a successor, on a machine like this one, would have to fold again.
	work int64
}

// resources are divided between the two folds, and equally among each one's workers. A fold may have
// half of the memory, and more while the other leaves it.
type resources struct {
	memoryBytes, cores int
	used               [2]atomic.Int64 // the memory, by each fold
}

// shareOf returns the share of one of a fold's workers.
func (r *resources) shareOf(fold, workers int) share {
	workers = max(1, workers)
	memory := r.memoryBytes - min(int(r.used[1-fold].Load()), r.memoryBytes/2)
	cores := min(r.cores, workers) // a partition uses one at most
	return share{memoryBytes: memory / workers, work: workPerCore * int64(cores) / int64(workers)}
}
