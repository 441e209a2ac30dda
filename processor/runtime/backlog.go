package runtime

import (
	"context"
	"runtime"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// A partition with this many records to go is behind.
	behind = 2000
	// largestFetch is for a partition that is behind. The more events of a session that a batch
	// holds, the less often that session is decoded.
	largestFetch = 2560 << 10
	// A partition that has waited turnWait for a large fetch makes a small one.
	turnWait = 2 * time.Second
	// A turn that nobody has had for so long gives up its memory.
	turnRest = 500 * time.Millisecond
)

// A turn is the memory for a large fetch. Partitions that keep up never wait for one.
type turn struct {
	room     stream.Room
	gathered *gathered
	endedAt  time.Time
}

type turns chan *turn

// newTurns makes a few more than there are cores, since some are waiting for their fetch.
func newTurns() turns {
	cores := runtime.GOMAXPROCS(0)
	all := make(turns, cores+cores/4)
	for range cap(all) {
		all <- &turn{gathered: newGathered()}
	}
	return all
}

// rest frees the memory of the turns that are no longer in use.
func (all turns) rest(now time.Time) {
	for range len(all) {
		select {
		case t := <-all:
			if !t.endedAt.IsZero() && now.Sub(t.endedAt) >= turnRest {
				t = &turn{gathered: newGathered()}
			}
			all <- t
		default:
		}
	}
}

// takeTurn makes the next fetch a large one if the partition is behind. It returns what ends the turn.
func (w *worker) takeTurn(ctx context.Context) (end func()) {
	if w.lag() < behind || !w.kind.gathers || w.loan.wanted {
		return func() {}
	}
	w.batch.Release()
	var t *turn
	select {
	case t = <-w.turns:
	case <-time.After(turnWait):
		return func() {}
	case <-ctx.Done():
		return func() {}
	}
	t.room.Bytes = min(largestFetch, w.cacheBytes()/4)
	w.batch.Room = &t.room
	w.gathered, t.gathered = t.gathered, w.gathered
	return func() {
		w.batch.Release()
		w.batch.Room = nil
		w.gathered.clear()
		w.gathered, t.gathered = t.gathered, w.gathered
		t.endedAt = w.now()
		w.turns <- t
	}
}
