package view

import (
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/doomstop/doomstop/events"
)

// What one session can take of a view.
const (
	stopsPerSession  = 2048 // stops and resumes, one for each agent
	othersPerSession = 48
)

// sessions holds the latest commands of each session. When it is full, it takes from a tenant
// that has more than an equal share, so no tenant can push out another's few commands.
type sessions struct {
	capacity int
	held     int
	tenants  map[string]*tenantSessions
	// lose is told of every stop that is dropped while it is in force.
	lose func(tenant, session string)
}

type tenantSessions struct {
	byID *simplelru.LRU[string, []*Entry]
	held int
}

func newSessions(capacity int, lose func(tenant, session string)) *sessions {
	return &sessions{capacity: capacity, tenants: map[string]*tenantSessions{}, lose: lose}
}

// of returns a session's commands, in the order in which they came.
func (s *sessions) of(tenant, session string) []*Entry {
	t := s.tenants[tenant]
	if t == nil {
		return nil
	}
	entries, _ := t.byID.Get(session)
	return entries
}

func (s *sessions) add(e *Entry) {
	entries := s.of(e.Tenant, e.SessionID)
	before := len(entries)
	if i := slices.IndexFunc(entries, func(old *Entry) bool { return replaces(old, e) }); i >= 0 {
		if entries[i].Offset > e.Offset {
			return
		}
		entries = slices.Delete(entries, i, i+1)
	} else if i := surplus(entries, e); i >= 0 {
		s.drop(entries[i])
		entries = slices.Delete(entries, i, i+1)
	}
	entries = append(entries, e)

	t := s.tenants[e.Tenant]
	if t == nil {
		t = new(tenantSessions)
		t.byID, _ = simplelru.NewLRU[string, []*Entry](math.MaxInt, nil) // fails only for a size below 1
		s.tenants[e.Tenant] = t
	}
	t.byID.Add(e.SessionID, entries)
	t.held += len(entries) - before
	s.held += len(entries) - before
	for s.held > s.capacity {
		s.evict(s.overShare(e.Tenant))
	}
}

// replaces reports whether two commands of a session speak of the same thing, so that only the later counts.
func replaces(a, b *Entry) bool {
	switch {
	case stopsOrResumes(a) && stopsOrResumes(b):
		return a.Scope == b.Scope && (a.Scope == events.ScopeSession || a.AgentID == b.AgentID)
	case a.Action != b.Action || a.AgentID != b.AgentID:
		return false
	case a.Action == events.Observe:
		return (a.Advice == "") == (b.Advice == "") && (a.Model == "") == (b.Model == "")
	}
	return a.CallID == b.CallID
}

// surplus returns the index of the command that must make room for e, or -1. Blocks go before
// observes, and the stop of the whole session never goes.
func surplus(entries []*Entry, e *Entry) int {
	limit := othersPerSession
	if stopsOrResumes(e) {
		limit = stopsPerSession
	}
	count, oldest := 0, -1
	for i, old := range entries {
		if stopsOrResumes(old) != stopsOrResumes(e) || stopsOrResumes(old) && old.Scope == events.ScopeSession {
			continue
		}
		count++
		if oldest < 0 || old.Action == events.Block && entries[oldest].Action != events.Block {
			oldest = i
		}
	}
	if count < limit {
		return -1
	}
	return oldest
}

// overShare returns a tenant that has more than an equal share: the suspect, if it has.
// There is always one while the whole is over its capacity.
func (s *sessions) overShare(suspect string) string {
	share := s.capacity / len(s.tenants)
	if t := s.tenants[suspect]; t != nil && t.held > share {
		return suspect
	}
	for name, t := range s.tenants {
		if t.held > share {
			return name
		}
	}
	return suspect
}

// evict drops the session that a tenant has used least recently.
func (s *sessions) evict(tenant string) {
	t := s.tenants[tenant]
	_, entries, _ := t.byID.RemoveOldest()
	for _, e := range entries {
		s.drop(e)
	}
	t.held -= len(entries)
	s.held -= len(entries)
	if t.held == 0 {
		delete(s.tenants, tenant)
	}
}

func (s *sessions) drop(e *Entry) {
	if e.Action == events.Stop {
		s.lose(e.Tenant, e.SessionID)
	}
}
