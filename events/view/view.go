// Package view remembers the commands that are in force and the answers to awaited
// events, within a fixed number of commands. Forgetting a session's stop is safe: the
// processor repeats it at the session's next step.
package view

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/doomstop/doomstop/events"
)

// An Entry is a command and its offset in the control topic. Entries are shared: do not change one.
type Entry struct {
	events.Command
	Offset int64 `json:"offset"`
}

// perSession bounds what one session can take of a view.
const perSession = 48

type (
	sessionKey struct{ tenant, session string }
	eventKey   struct{ tenant, session, event string }
	accountKey struct{ tenant, key string } // the whole tenant has no key
)

// A View is safe for concurrent use.
type View struct {
	capacity int

	mu       sync.Mutex
	sessions *simplelru.LRU[sessionKey, []*Entry]
	held     int // entries in sessions
	answers  *simplelru.LRU[eventKey, *Entry]
	seen     *simplelru.LRU[string, struct{}]
	// accounts has one entry for each key or tenant that ever ran out, and is never cut,
	// because nothing would repeat such a stop.
	accounts map[accountKey]*Entry
	changed  chan struct{} // closed and replaced at every change

	recent []*Entry // every new command with an offset in [oldest, cursor)
	oldest int64
	cursor int64
	heard  time.Time
}

// New returns an empty view that keeps about capacity commands for sessions, and as many
// answers; 0 means 20,000. Fill it with Follow or Apply.
func New(capacity int) *View {
	v := &View{capacity: cmp.Or(max(capacity, 0), 20_000), accounts: map[accountKey]*Entry{}, changed: make(chan struct{})}
	// NewLRU fails only for a size below 1.
	v.sessions, _ = simplelru.NewLRU(v.capacity, func(_ sessionKey, entries []*Entry) { v.held -= len(entries) })
	v.answers, _ = simplelru.NewLRU[eventKey, *Entry](v.capacity, nil)
	v.seen, _ = simplelru.NewLRU[string, struct{}](4*v.capacity, nil)
	return v
}

// Apply takes in commands. They may repeat and come in any order.
func (v *View) Apply(entries ...*Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range entries {
		v.apply(e)
	}
	v.announce()
}

// Reset forgets everything, for when the control topic has been replaced.
func (v *View) Reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reset()
}

func (v *View) reset() {
	v.recent, v.oldest = nil, 0
	v.sessions.Purge()
	v.answers.Purge()
	v.seen.Purge()
	clear(v.accounts)
}

func (v *View) announce() {
	close(v.changed)
	v.changed = make(chan struct{})
}

// apply reports whether the command was new.
func (v *View) apply(e *Entry) bool {
	repeat := v.seen.Contains(e.ID)
	if e.EventID != "" {
		// A repeated event is answered again, maybe after the first answer was forgotten.
		key := eventKey{e.Tenant, e.SessionID, e.EventID}
		if old, ok := v.answers.Peek(key); !ok || !repeat && old.Offset < e.Offset {
			v.answers.Add(key, e)
		}
	}
	if repeat {
		return false
	}
	v.seen.Add(e.ID, struct{}{})
	if e.Scope == events.ScopeKey || e.Scope == events.ScopeTenant {
		v.applyAccount(e)
	} else if !e.Shadow && e.Action != events.Allow {
		v.applySession(e)
	}
	return true
}

func (v *View) applyAccount(e *Entry) {
	key := accountKey{tenant: e.Tenant}
	if e.Scope == events.ScopeKey {
		key.key = e.KeyID
	}
	if old := v.accounts[key]; !e.Shadow && latches(e) && (old == nil || old.Seq < e.Seq) {
		v.accounts[key] = e
	}
}

func latches(e *Entry) bool { return e.Action == events.Stop || e.Action == events.Resume }

// replaces reports whether two commands of a session speak of the same thing, so that only the later counts.
func replaces(a, b *Entry) bool {
	if latches(a) && latches(b) {
		return a.Scope == b.Scope && (a.Scope == events.ScopeSession || a.AgentID == b.AgentID)
	}
	return a.Action == b.Action && a.AgentID == b.AgentID && (a.Action == events.Observe || a.CallID == b.CallID)
}

func (v *View) applySession(e *Entry) {
	key := sessionKey{e.Tenant, e.SessionID}
	entries, _ := v.sessions.Peek(key)
	before := len(entries)
	if i := slices.IndexFunc(entries, func(old *Entry) bool { return replaces(old, e) }); i >= 0 {
		if entries[i].Offset > e.Offset {
			return
		}
		entries = slices.Delete(entries, i, i+1)
	} else if before == perSession {
		i := slices.IndexFunc(entries, func(old *Entry) bool { return old.Action == events.Block })
		if i < 0 {
			i = slices.IndexFunc(entries, func(old *Entry) bool { return !latches(old) || old.Scope != events.ScopeSession })
		}
		entries = slices.Delete(entries, i, i+1)
	}
	entries = append(entries, e)
	v.held += len(entries) - before
	v.sessions.Add(key, entries)
	for v.held > v.capacity && v.sessions.Len() > 1 {
		v.sessions.RemoveOldest()
	}
}

// Answer returns the last command that an event caused, or nil.
func (v *View) Answer(tenant, sessionID, eventID string) *Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, _ := v.answers.Peek(eventKey{tenant, sessionID, eventID})
	return e
}

// Await is Answer, waiting for one until ctx ends. A shadow command is an answer like
// allow. Ask InForce afterwards, since a key or tenant stop overrides any answer.
func (v *View) Await(ctx context.Context, tenant, sessionID, eventID string) (e *Entry) {
	v.Wait(ctx, func() bool {
		e = v.Answer(tenant, sessionID, eventID)
		return e != nil
	})
	return e
}

// Wait checks a condition at every change of the view, and reports whether it held before ctx ended.
func (v *View) Wait(ctx context.Context, condition func() bool) bool {
	for {
		v.mu.Lock()
		changed := v.changed
		v.mu.Unlock()
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
