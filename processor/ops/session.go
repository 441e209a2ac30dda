package ops

import (
	"cmp"
	"context"
	"math"
	"time"
	"unicode/utf8"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// State is what keeps a session from running, if anything does.
type State string

const (
	// Stopped means that the whole session is, and AgentStopped that only some of its sub-agents are.
	Stopped      State = "stopped"
	AgentStopped State = "agent_stopped"
	// Held means that the budget of its key or tenant is exhausted.
	Held State = "held"
	// Blocked and Observed are its latest catch, until it makes progress, is resumed, ends or goes quiet.
	Blocked  State = "blocked"
	Observed State = "observed"
	Running  State = "running"
)

// States lists every state. A session that could be in two is in the earlier.
func States() []State { return []State{Stopped, Held, AgentStopped, Blocked, Observed, Running} }

// Session is a live session as an operator sees it.
type Session struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
	State  State  `json:"state"`
	session.Summary
	// HeldBy is the exhausted budget that refuses its next step.
	HeldBy *Budget `json:"held_by,omitzero"`

	place   session.Place
	onlyKey string
}

// IsOnlyOf reports whether the session has used a key and no other. Having used it would not make the
// session the key's own, since anyone in a tenant can send an event to any session.
func (s *Session) IsOnlyOf(keyID string) bool { return s.onlyKey == keyID }

// present says what a row comes to at a time.
func present(tenant, id string, row *session.Row, holds Holds, now time.Time) Session {
	s := Session{Tenant: tenant, ID: id, Summary: row.Summary(), place: row.Place(), onlyKey: row.OnlyKey()}
	s.HeldBy = holds.On(tenant, cmp.Or(s.KeyID, events.Default))
	// The fold lifts a stop for a day's cost at the session's next event, which may never come.
	ended := s.Stopped && !s.Stops[0].Until.IsZero() && !now.Before(s.Stops[0].Until)
	if ended {
		s.Stopped = false
		s.Stops = s.Stops[1:]
	}
	standing := s.Latest.Action != "" && !s.Recovered && s.Resumed.Time.IsZero() && !ended && s.isAtWork(now)
	switch {
	case s.Stopped:
		s.State = Stopped
	case s.HeldBy != nil:
		s.State = Held
	case len(s.Stops) > 0:
		s.State = AgentStopped
	case standing && s.Latest.Action == events.Block && !s.Latest.Shadow:
		s.State = Blocked
	case standing:
		s.State = Observed
	default:
		s.State = Running
	}
	return s
}

// isAtWork is false for a session that has ended or gone quiet, and so is no longer held up by a block.
func (s *Session) isAtWork(now time.Time) bool {
	return !s.Ended && (s.LastActive.IsZero() || now.Sub(s.LastActive) < session.CatchStands)
}

// Tool is the tool to blame: that of a stop in force, or else of the latest catch for a loop.
func (s *Session) Tool() string {
	for _, stop := range s.Stops {
		if stop.Tool != "" {
			return stop.Tool
		}
	}
	if s.Latest.Reason == events.DoomLoop {
		return s.Latest.Tool
	}
	return ""
}

// Changed is when the session was last caught or resumed or, if it never was, when it began.
func (s *Session) Changed() time.Time {
	switch {
	case !s.Resumed.Time.IsZero():
		return s.Resumed.Time
	case !s.Latest.Time.IsZero():
		return s.Latest.Time
	}
	return s.Began
}

// StoppedForCost reports whether a resume would be undone at once, unless the cap is raised.
func (s *Session) StoppedForCost() bool { return s.Stopped && s.Stops[0].Reason == events.MaxCost }

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > events.MaxIdentifier || !utf8.ValidString(name) {
			return refuse(ErrInvalid, "a name or id must be UTF-8 text of at most %d bytes", events.MaxIdentifier)
		}
	}
	return nil
}

// Find returns the live sessions that have an id, in one tenant or, if that is empty, in any.
func (s *Service) Find(ctx context.Context, tenant, id string) ([]Session, error) {
	if id == "" {
		return nil, nil
	}
	return s.AllSessions(ctx, SessionFilter{Tenant: tenant, ID: id, States: States()})
}

// Session is Find for an id that must name exactly one session.
func (s *Service) Session(ctx context.Context, tenant, id string) (*Session, error) {
	found, err := s.Find(ctx, tenant, id)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, NoSuchSession(id)
	case len(found) > 1:
		return nil, ambiguous(len(found), id)
	}
	return &found[0], nil
}

func ambiguous(tenants int, id string) error {
	return refuse(ErrAmbiguous, "%d tenants have a session called %q; name one, with --tenant or the parameter tenant", tenants, id)
}

// NoSuchSession is the ErrNotFound for an id.
func NoSuchSession(id string) error {
	return refuse(ErrNotFound, "no live session is called %q; check the tenant, or use replay --session for one that has expired", id)
}

// Locate returns where the events of a session from Find, and the actions on it, lie in its home partition.
func (s *Service) Locate(ctx context.Context, found *Session) (replay.Range, error) {
	located := replay.Range{From: found.place.First, To: found.place.Last + 1}
	// An earlier release noted no offsets.
	if found.place.Last == session.UnknownOffset {
		located.To = math.MaxInt64
	}
	var err error
	if found.place.First == session.UnknownOffset {
		located.From, err = s.cluster.OffsetAt(ctx, s.cluster.Topics.Events, s.home(found.ID), found.Began)
	}
	return located, err
}

// Timeline folds a range of a session's home partition again. It is nil if the range has nothing of the session.
// With content, it holds the start of each call's arguments and output. With no tenant, the id must be of only one.
func (s *Service) Timeline(ctx context.Context, tenant, id string, within replay.Range, content bool) (*report.Timeline, error) {
	filter := replay.Filter{Tenant: tenant, Session: id}
	topic, err := replay.OpenSession(ctx, s.cluster, s.admin, filter, within)
	if err != nil {
		return nil, err
	}
	result, err := replay.Fold(ctx, topic.History, replay.Options{Filter: filter, Timelines: replay.KeepAll, Content: content, Log: s.log})
	if err != nil {
		return nil, err
	}
	defer result.Close()
	var tenants []string
	err = result.Sessions(func(folded *report.Session) error {
		tenants = append(tenants, folded.Tenant)
		return nil
	})
	switch {
	case err != nil || len(tenants) == 0:
		return nil, err
	case len(tenants) > 1:
		return nil, ambiguous(len(tenants), id)
	}
	timeline, err := result.Timeline(tenants[0], id)
	if timeline != nil {
		timeline.HideOperators() // a tenant may be the one who asks
	}
	return timeline, err
}
