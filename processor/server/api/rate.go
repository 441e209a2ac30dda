package api

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// DefaultRate is how many events a second one token may send to one server.
	DefaultRate = 10_000
	// An event counts once, and once more for each bytesPerEvent that it holds.
	bytesPerEvent = 2048
	// savings is how much of its unused rate a sender may use later.
	savings = 10 * time.Second
	// Savings are spent no faster than this many times the rate, or they would swamp the processor.
	catchUp = 2
	// paceSlack lets small bursts through without any wait.
	paceSlack = 100 * time.Millisecond

	maxSenders = 100_000
)

// A sender is a token. An operator's, which may send for any tenant, is one sender for each.
type sender struct{ token, tenant string }

// A meter holds the times at which all that a sender has sent is paid for.
type meter struct{ atRate, atPace time.Time }

// rates keeps one sender from filling the events topic ahead of everyone else's awaited events.
type rates struct {
	perSecond int

	mu     sync.Mutex
	meters *simplelru.LRU[sender, meter]
}

func newRates(perSecond int) *rates {
	meters, _ := simplelru.NewLRU[sender, meter](maxSenders, nil) // fails only for a size below 1
	return &rates{perSecond: perSecond, meters: meters}
}

// overdue returns how long a sender must stay away. It is 0 or less for one that may send.
func (r *rates) overdue(who sender, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, _ := r.meters.Get(who)
	return m.atRate.Sub(now.Add(savings))
}

// charge counts events, and returns how long they must wait for the ones before them.
func (r *rates) charge(who sender, count int, now time.Time) time.Duration {
	cost := time.Duration(count) * time.Second / time.Duration(r.perSecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	m, _ := r.meters.Get(who)
	turn := later(m.atPace, now)
	r.meters.Add(who, meter{atRate: later(m.atRate, now).Add(cost), atPace: turn.Add(cost / catchUp)})
	return turn.Sub(now) - paceSlack
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
