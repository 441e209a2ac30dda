package processor

import (
	"context"
	"runtime"
	"time"
)

const (
	// A partition with this many records to go is behind.
	behind = 10_000
	// largestFetch is for a partition that is behind. The more events of a session that a batch
	// holds, the less often that session is decoded.
	largestFetch = 4 << 20
	// A partition that has waited turnWait for a large fetch makes a small one.
	turnWait = 2 * time.Second
)

// turns bound the memory of large fetches. Partitions that keep up never wait for one.
type turns chan struct{}

// newTurns makes one more than there are cores, since some are waiting for their fetch.
func newTurns() turns { return make(turns, runtime.GOMAXPROCS(0)+1) }

// takeTurn makes the next fetch a large one if the partition is behind. It returns what ends the turn.
func (w *worker) takeTurn(ctx context.Context) (end func()) {
	if w.batch.End-w.position.next < behind || !w.kind.gathers {
		return func() {}
	}
	w.batch.Release()
	select {
	case w.turns <- struct{}{}:
	case <-time.After(turnWait):
		return func() {}
	case <-ctx.Done():
		return func() {}
	}
	w.batch.Want = min(largestFetch, w.share().cacheBytes/4)
	return func() {
		w.batch.Release()
		w.batch.Want = 0
		<-w.turns
	}
}
