package processor

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state"
)

type sessionCache = state.Cache[session.State, *session.State]

const (
	// Sessions that are kept decoded by each partition, and by each lane.
	ownSessions  = 16
	laneSessions = 4096
	// laneTime is one turn in a lane. A partition that has waited laneWait goes on without one.
	laneTime = 500 * time.Millisecond
	laneWait = 4 * laneTime
	// A partition with this many records to go is behind.
	behind = 10_000
)

// lanes are large caches, at which the partitions that are behind take turns. If they all ran at
// once, each would decode and encode a session for nearly every event, which is a third of the
// work; and a large cache for each would double the memory. Partitions that keep up never wait.
type lanes struct {
	taken  chan struct{}
	caches sync.Pool
}

// newLanes makes half as many again as there are cores, since some are waiting for a fetch.
func newLanes() *lanes {
	l := &lanes{taken: make(chan struct{}, (3*runtime.GOMAXPROCS(0)+1)/2)}
	l.caches.New = func() any { return state.NewCache[session.State](laneSessions) }
	return l
}

// pace takes or gives up a lane before a fetch.
func (f *sessionFold) pace(ctx context.Context, backlog int64) {
	if f.sessions != f.own && (backlog == 0 || f.now().After(f.laneUntil)) {
		f.release()
	}
	if f.sessions != f.own || backlog < behind {
		return
	}
	select {
	case f.lanes.taken <- struct{}{}:
		f.own.Flush(f.store)
		f.sessions, f.laneUntil = f.lanes.caches.Get().(*sessionCache), f.now().Add(laneTime)
	case <-time.After(laneWait):
	case <-ctx.Done():
	}
}

func (f *sessionFold) release() {
	if f.sessions != f.own {
		f.sessions.Flush(f.store)
		f.lanes.caches.Put(f.sessions)
		<-f.lanes.taken
		f.sessions = f.own
	}
}
