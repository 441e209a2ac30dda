package console

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/report"
)

// What the console remembers of the control topic is bounded in time and in size.
const (
	lookBack     = 24 * time.Hour
	maxSessions  = 20_000
	maxIDs       = 100_000
	toolsPerLoop = 8
)

type sessionKey struct{ tenant, id string }

// A catch is a session that was blocked or stopped, or would have been.
type catch struct {
	// Command is the stop, if there is one, and otherwise the latest block.
	*events.Command
	Last    time.Time
	Resumed bool
	// Tools are those that the session looped on.
	Tools []string
}

// Stopped is also true of a session that would be.
func (c catch) Stopped() bool { return report.Intent(c.Command) == events.Stop }

// catches folds commands into one catch for each session.
type catches struct {
	mu       sync.Mutex
	sessions *simplelru.LRU[sessionKey, catch]
	ids      *simplelru.LRU[string, struct{}]
}

func newCatches() *catches {
	var cs catches
	// NewLRU fails only for a size below 1.
	cs.sessions, _ = simplelru.NewLRU[sessionKey, catch](maxSessions, nil)
	cs.ids, _ = simplelru.NewLRU[string, struct{}](maxIDs, nil)
	return &cs
}

// add takes a command and when it was published, which for an imported transcript is long after its own time.
func (cs *catches) add(command *events.Command, at time.Time) {
	action := report.Intent(command)
	if command.SessionID == "" || action == events.Allow || action == events.Observe {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.ids.Contains(command.ID) {
		return
	}
	cs.ids.Add(command.ID, struct{}{})

	key := sessionKey{command.Tenant, command.SessionID}
	c, known := cs.sessions.Peek(key)
	if action == events.Resume {
		if known && (command.Scope == events.ScopeSession || command.AgentID == c.AgentID) {
			c.Resumed, c.Last = true, at
			cs.sessions.Add(key, c)
		}
		return
	}
	if !known || c.Resumed || weight(command) > weight(c.Command) || weight(command) == weight(c.Command) && !c.Stopped() {
		c.Command, c.Resumed = command, false
	}
	if command.Reason == events.DoomLoop && command.Tool != "" && len(c.Tools) < toolsPerLoop && !slices.Contains(c.Tools, command.Tool) {
		c.Tools = append(slices.Clip(c.Tools), command.Tool) // readers share the old array
	}
	c.Last = at
	cs.sessions.Add(key, c)
}

// weight ranks commands by how much they say about a session: what happened before what would
// have, then a session's stop, a sub-agent's, and a block.
func weight(c *events.Command) int {
	w := slices.Index([]events.Scope{events.ScopeCall, events.ScopeAgent, events.ScopeSession}, c.Scope)
	if c.Would == "" {
		w += 10
	}
	return w
}

// recent returns the catches of the last day that pass a test, newest first.
func (cs *catches) recent(now time.Time, keep func(catch) bool) []catch {
	cs.mu.Lock()
	all := cs.sessions.Values()
	cs.mu.Unlock()
	slices.Reverse(all)
	return slices.DeleteFunc(all, func(c catch) bool { return now.Sub(c.Last) > lookBack || !keep(c) })
}

// sessionStart returns when a session that was caught began, or the zero time.
func (cs *catches) sessionStart(key sessionKey) time.Time {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c, ok := cs.sessions.Peek(key); ok {
		return c.SessionStart
	}
	return time.Time{}
}
