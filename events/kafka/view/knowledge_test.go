package view

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

func operatorStop(tenant, session string, offset int) *Entry {
	command := events.Command{
		ID: fmt.Sprint(offset), Action: events.Stop, Scope: events.ScopeSession, Reason: events.Operator,
		Tenant: tenant, SessionID: session,
	}
	return &Entry{Command: command, Offset: int64(offset)}
}

func TestOneTenantsStopsLeaveAnothersInPlace(t *testing.T) {
	v := New(0)
	v.known.fromStart = true
	v.Apply(operatorStop("acme", "s", 0))
	for i := range 25_000 {
		v.Apply(operatorStop("noisy", fmt.Sprint(i), i+1))
	}
	if v.InForce(Subject{Tenant: "acme", SessionID: "s"}, time.Time{}).Stop() == nil {
		t.Error("the stop has lapsed")
	}
	if v.InForce(Subject{Tenant: "acme", SessionID: "healthy"}, time.Time{}).Unknown {
		t.Error("a tenant that lost nothing has to ask")
	}
	if !v.InForce(Subject{Tenant: "noisy", SessionID: "0"}, time.Time{}).Unknown {
		t.Error("a forgotten session is taken for free")
	}
}

func TestAnAnswerMakesASessionKnownUnlessItAllowsAUsage(t *testing.T) {
	v, subject := New(0), Subject{Tenant: "acme", SessionID: "s"}
	allow := events.Command{ID: "1", Action: events.Allow, Tenant: "acme", SessionID: "s", EventID: "usage", Step: "7"}
	v.Apply(&Entry{Command: allow})
	if !v.InForce(subject, time.Time{}).Unknown {
		t.Error("a final step's usage is allowed under a stop, so this proves nothing")
	}
	allow.ID, allow.EventID, allow.Step = "2", "turn", ""
	v.Apply(&Entry{Command: allow})
	if v.InForce(subject, time.Time{}).Unknown {
		t.Error("it is still unknown")
	}
}

func TestAStopThatAServerRepeatsIsTakenInAgain(t *testing.T) {
	v := New(2)
	for i := range 3 {
		v.Apply(operatorStop("acme", fmt.Sprint(i), i))
	}
	v.Apply(operatorStop("acme", "0", 0))
	if v.InForce(Subject{Tenant: "acme", SessionID: "0"}, time.Time{}).Stop() == nil {
		t.Error("it was passed over as a repeat")
	}
}

// The view is tiny and starts late. Whatever it calls known must be what the processor holds.
func TestAStoppedAgentIsNeverTakenForFree(t *testing.T) {
	subjects := rapid.Custom(func(t *rapid.T) Subject {
		return Subject{
			Tenant:    rapid.SampledFrom([]string{"acme", "zeta"}).Draw(t, "tenant"),
			SessionID: rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "session"),
			AgentID:   rapid.SampledFrom([]string{"", "a"}).Draw(t, "agent"),
		}
	})
	seeded.Check(t, func(t *rapid.T) {
		v := New(rapid.IntRange(1, 4).Draw(t, "capacity"))
		missed := rapid.IntRange(0, 5).Draw(t, "commands missed")
		v.known.fromStart = missed == 0
		stopped := map[Subject]bool{}
		root := func(s Subject) Subject { return Subject{Tenant: s.Tenant, SessionID: s.SessionID} }
		for offset := range 40 {
			s := subjects.Draw(t, "subject")
			c := events.Command{ID: fmt.Sprint(offset), Tenant: s.Tenant, SessionID: s.SessionID, AgentID: s.AgentID, Scope: events.ScopeSession}
			c.Action = rapid.SampledFrom([]events.Action{events.Stop, events.Resume, events.Allow}).Draw(t, "action")
			if s.AgentID != "" {
				c.Scope = events.ScopeAgent
			}
			switch {
			case c.Action != events.Allow:
				stopped[s] = c.Action == events.Stop
			case stopped[root(s)]:
				c.EventID, c.Action, c.Scope = c.ID, events.Stop, events.ScopeSession
			case stopped[s]:
				c.EventID, c.Action = c.ID, events.Stop
			default:
				c.EventID = c.ID
			}
			if offset >= missed {
				v.Apply(&Entry{Command: c, Offset: int64(offset)})
			}
			s = subjects.Draw(t, "asking")
			inForce := v.InForce(s, time.Time{})
			if want := stopped[s] || stopped[root(s)]; !inForce.Unknown && (inForce.Stop() != nil) != want {
				t.Fatalf("%+v: stopped is %v, and the view has %+v", s, want, inForce)
			}
		}
	})
}
