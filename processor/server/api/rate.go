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
	// mostAhead is how far ahead of its rate a sender may get before it is refused.
	mostAhead = 10 * time.Second

	maxSenders = 100_000
)

// A sender is a token. An operator's, which may send for any tenant, is one sender for each.
type sender struct{ token, tenant string }

type meter struct {
	paidAt time.Time     // when all that the sender has sent is paid for
	turn   chan struct{} // held by the one request of a burst that is being let in
}

// rates counts what each sender has sent.
type rates struct {
	perSecond int

	mu     sync.Mutex
	meters *simplelru.LRU[sender, *meter]
}

func newRates(perSecond int) *rates {
	meters, _ := simplelru.NewLRU[sender, *meter](maxSenders, nil) // fails only for a size below 1
	return &rates{perSecond: perSecond, meters: meters}
}

func weight(text []byte) int { return 1 + len(text)/bytesPerEvent }

func (r *rates) cost(count int) time.Duration {
	return time.Duration(count) * time.Second / time.Duration(r.perSecond)
}

// meter needs the lock.
func (r *rates) meter(who sender, now time.Time) *meter {
	m, known := r.meters.Get(who)
	if !known {
		m = &meter{turn: make(chan struct{}, 1)}
		r.meters.Add(who, m)
	}
	if m.paidAt.Before(now) {
		m.paidAt = now
	}
	return m
}

// overdue returns how long a sender must stay away. It is 0 or less for one that may send.
func (r *rates) overdue(who sender, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.meter(who, now).paidAt.Sub(now) - mostAhead
}

// burst returns the sender's turn if so many more events would be part of a burst, and else nil.
func (r *rates) burst(who sender, count int, now time.Time) chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.meter(who, now)
	if m.paidAt.Sub(now)+r.cost(count) <= r.cost(burstEvents) {
		return nil
	}
	return m.turn
}

func (r *rates) charge(who sender, count int, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.meter(who, now)
	m.paidAt = m.paidAt.Add(r.cost(count))
}
