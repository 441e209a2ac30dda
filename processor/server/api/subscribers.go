package api

import (
	"context"
	"math"
	"sync"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// subscribers wakes a stream only for the commands that it wants, so that idle ones cost nothing
// however many commands go by.
type subscribers struct {
	mu         sync.Mutex
	byInterest map[interest]map[*subscriber]struct{}
	cursor     int64 // every command before it has been dealt out
}

// An interest is one kind of command that a stream wants. An empty session is any.
type interest struct {
	kind            interestKind
	tenant, session string
	answers         string // a prefix of event ids, for allows
}

type interestKind uint8

const (
	accountCommands interestKind = iota
	sessionCommands
	allows
)

// nothing is the first wanted offset of a subscriber that has missed none.
const nothing = math.MaxInt64

type subscriber struct {
	interests []interest
	wake      chan struct{}
	first     int64 // the earliest offset that it may want and has not been told of
}

func (all *subscribers) add(f *feed) *subscriber {
	s := &subscriber{
		wake: make(chan struct{}, 1),
		interests: []interest{
			{kind: accountCommands, tenant: f.tenant},
			{kind: accountCommands}, // a pause for every tenant
			{kind: sessionCommands, tenant: f.tenant, session: f.session},
			{kind: allows, tenant: f.tenant, session: f.session, answers: f.answers},
		},
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, in := range s.interests {
		if all.byInterest[in] == nil {
			all.byInterest[in] = map[*subscriber]struct{}{}
		}
		all.byInterest[in][s] = struct{}{}
	}
	return s
}

func (all *subscribers) remove(s *subscriber) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, in := range s.interests {
		delete(all.byInterest[in], s)
		if len(all.byInterest[in]) == 0 {
			delete(all.byInterest, in)
		}
	}
}

// skipTo returns an offset before which a subscriber wants nothing that came since it last asked.
// The first time, that is 0.
func (all *subscribers) skipTo(s *subscriber) int64 {
	all.mu.Lock()
	defer all.mu.Unlock()
	offset := min(s.first, all.cursor)
	s.first = nothing
	return offset
}

// serve deals out what the view reads, until ctx ends.
func (all *subscribers) serve(ctx context.Context, v *view.View) {
	var cursor int64
	var replacements int
	for v.Wait(ctx, func() bool { return v.Cursor() != cursor || v.Replacements() != replacements }) && ctx.Err() == nil {
		replaced := v.Replacements() != replacements
		if replaced {
			replacements++
			cursor = 0
		}
		entries, from, next := v.Since(cursor)
		all.mu.Lock()
		if replaced || from > cursor {
			for in := range all.byInterest {
				all.notify(in, cursor)
			}
		}
		for _, e := range entries {
			all.deal(e, e.Tenant)
			all.deal(e, everyTenant)
		}
		all.cursor = next
		all.mu.Unlock()
		cursor = next
	}
}

// deal must reach at least those for whom feed.wants is true.
func (all *subscribers) deal(e *view.Entry, tenant string) {
	if e.Shared() {
		all.notify(interest{kind: accountCommands, tenant: tenant}, e.Offset)
		return
	}
	for _, session := range []string{"", e.SessionID} {
		if e.Action != events.Allow {
			all.notify(interest{kind: sessionCommands, tenant: tenant, session: session}, e.Offset)
			continue
		}
		for length := range len(e.EventID) + 1 {
			all.notify(interest{kind: allows, tenant: tenant, session: session, answers: e.EventID[:length]}, e.Offset)
		}
	}
}

func (all *subscribers) notify(in interest, offset int64) {
	for s := range all.byInterest[in] {
		s.first = min(s.first, offset)
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}
