// Package view remembers the commands that are in force and the answers to awaited events,
// within a fixed number of commands. It also knows what it may have missed: InForce says
// when a session has to be asked about.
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

type (
	eventKey   struct{ tenant, session, event string }
	accountKey struct{ tenant, key string } // the whole tenant has no key
)

// A View is safe for concurrent use.
type View struct {
	// Rest, if it is set before Follow, is called whenever that has caught up with the control topic.
	Rest func(context.Context)

	capacity int

	mu       sync.Mutex
	sessions *sessions
	known    *knowledge
	answers  *simplelru.LRU[eventKey, *Entry]
	seen     *simplelru.LRU[string, struct{}]
	// accounts has one entry for each key or tenant that ever ran out, and is never cut,
	// because nothing would repeat such a stop.
	accounts map[accountKey]*Entry
	circuits map[string]map[events.Circuit]*Entry // by tenant
	changed  chan struct{}                        // closed and replaced at every change

	recent []*Entry // every new command with an offset in [oldest, cursor)
	oldest int64
	cursor int64
	heard  time.Time
	// replacements counts the control topics that have been replaced while it followed them.
	replacements int
	// gapped is set if some commands went with an earlier control topic.
	gapped bool
}

// New returns an empty view that keeps about capacity commands for sessions, and as many
// answers; 0 means 20,000. Fill it with Follow or Apply.
func New(capacity int) *View {
	v := &View{capacity: cmp.Or(max(capacity, 0), 20_000), changed: make(chan struct{})}
	v.reset()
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

// Vouch says that the view has missed no stop of these subjects: their ids have just been
// made up, or a server has said what is in force for them.
func (v *View) Vouch(subjects ...Subject) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range subjects {
		v.known.learn(cmp.Or(s.Tenant, events.Default), s.SessionID, s.AgentID)
	}
	v.announce()
}

// Wake makes every Wait check its condition, which may depend on more than the view.
func (v *View) Wake() { v.Apply() }

func (v *View) reset() {
	v.recent = nil
	v.oldest = 0
	v.known = newKnowledge(knownPerCommand * v.capacity)
	v.sessions = newSessions(v.capacity, v.known.lose)
	v.accounts = map[accountKey]*Entry{}
	v.circuits = map[string]map[events.Circuit]*Entry{}
	// NewLRU fails only for a size below 1.
	v.answers, _ = simplelru.NewLRU[eventKey, *Entry](v.capacity, nil)
	v.seen, _ = simplelru.NewLRU[string, struct{}](4*v.capacity, nil)
}

func (v *View) announce() {
	close(v.changed)
	v.changed = make(chan struct{})
}

// apply reports whether the command was new.
func (v *View) apply(e *Entry) bool {
	repeat := v.seen.Contains(e.ID)
	v.seen.Add(e.ID, struct{}{})
	if e.EventID != "" {
		// A repeated event is answered again, maybe after the first answer was forgotten.
		key := eventKey{e.Tenant, e.SessionID, e.EventID}
		if old, ok := v.answers.Peek(key); !ok || !repeat && old.Offset < e.Offset {
			v.answers.Add(key, e)
		}
	}
	if e.Shared() {
		v.applyAccount(e)
		return !repeat
	}
	if !repeat && settles(e) {
		v.known.learn(e.Tenant, e.SessionID, e.AgentID)
	}
	if !e.Shadow && e.Action != events.Allow && (!repeat || v.dropped(e)) {
		v.sessions.add(e)
	}
	return !repeat
}

// dropped reports whether a command that came before is a stop that the view has lost since.
// A server repeats what is in force under its first id.
func (v *View) dropped(e *Entry) bool {
	held := slices.ContainsFunc(v.sessions.of(e.Tenant, e.SessionID), func(old *Entry) bool { return replaces(old, e) })
	return e.Action == events.Stop && !held && !v.known.has(e.Tenant, e.SessionID, e.AgentID)
}

func (v *View) applyAccount(e *Entry) {
	if e.Scope == events.ScopeTool {
		v.applyPause(e)
		return
	}
	key := accountKey{tenant: e.Tenant}
	if e.Scope == events.ScopeKey {
		key.key = e.KeyID
	}
	if old := v.accounts[key]; !e.Shadow && stopsOrResumes(e) && (old == nil || old.Seq < e.Seq) {
		v.accounts[key] = e
	}
}

// Shared reports whether a command is for many sessions: those of a key or a tenant, or those that call a tool.
func (e *Entry) Shared() bool {
	return e.Scope == events.ScopeKey || e.Scope == events.ScopeTenant || e.Scope == events.ScopeTool
}

func stopsOrResumes(e *Entry) bool { return e.Action == events.Stop || e.Action == events.Resume }

// settles reports whether a command shows if its agent is stopped. Under a stop every event
// is answered with that stop, but for the usage of the final step, which is allowed.
func settles(e *Entry) bool {
	allowsUsage := e.Action == events.Allow && e.Step != "" && e.Tool == ""
	hidesAgentsStop := e.Action == events.Stop && e.Scope == events.ScopeSession && e.AgentID != ""
	return e.EventID != "" && !allowsUsage && !hidesAgentsStop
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
