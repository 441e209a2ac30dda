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
	// Sessions that are kept decoded by each partition, and by each shared cache.
	ownSessions    = 16
	sharedSessions = 4096
	// turnRecords is one turn in a shared cache. A partition that has waited turnWait goes on without one.
	turnRecords = 100_000
	turnWait    = 5 * time.Second
	// A partition with this many records to go is behind.
	behind = 10_000
)

// sharedCaches are large caches, at which the partitions that are behind take turns. If they all ran at
// once, each would decode and encode a session for nearly every event, which is a third of the
// work; and a large cache for each would double the memory. Partitions that keep up never wait.
type sharedCaches struct {
	taken  chan struct{}
	caches sync.Pool
}

// newSharedCaches makes half as many again as there are cores, since some are waiting for a fetch.
func newSharedCaches() *sharedCaches {
	l := &sharedCaches{taken: make(chan struct{}, (3*runtime.GOMAXPROCS(0)+1)/2)}
	l.caches.New = func() any { return state.NewCache[session.State](sharedSessions) }
	return l
}

// pace takes or gives up a shared cache before a fetch.
func (f *sessionFold) pace(ctx context.Context, backlog int64) {
	if f.sessions != f.own && (backlog == 0 || f.position.next >= f.turnUntil) {
		f.release()
	}
	if f.sessions != f.own || backlog < behind {
		return
	}
	select {
	case f.sharedCaches.taken <- struct{}{}:
		f.own.Flush(f.store)
		f.sessions = f.sharedCaches.caches.Get().(*sessionCache)
		f.turnUntil = f.position.next + turnRecords
	case <-time.After(turnWait):
	case <-ctx.Done():
	}
}

func (f *sessionFold) release() {
	if f.sessions != f.own {
		f.sessions.Flush(f.store)
		f.sharedCaches.caches.Put(f.sessions)
		<-f.sharedCaches.taken
		f.sessions = f.own
	}
}
