package view

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

func entries(commands ...events.Command) (all []*Entry) {
	for i, c := range commands {
		c.ID, c.Tenant = fmt.Sprint(i), "acme"
		if c.Scope != events.ScopeKey && c.Scope != events.ScopeTenant {
			c.SessionID = "s"
		}
		all = append(all, &Entry{c, int64(i)})
	}
	return all
}

func TestWhichStopApplies(t *testing.T) {
	type c = events.Command
	now := time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC)
	const stop, resume, session, agent, key = events.Stop, events.Resume, events.ScopeSession, events.ScopeAgent, events.ScopeKey
	for name, test := range map[string]struct {
		commands []c
		want     string // the id, which is the index
	}{
		"a loop in this turn":        {[]c{{Action: stop, Scope: session, Reason: events.DoomLoop, TurnID: "t2"}}, "0"},
		"a loop in an earlier turn":  {[]c{{Action: stop, Scope: session, Reason: events.DoomLoop, TurnID: "t1"}}, ""},
		"cost in an earlier turn":    {[]c{{Action: stop, Scope: session, Reason: events.MaxCost, TurnID: "t1"}}, "0"},
		"an operator":                {[]c{{Action: stop, Scope: session, Reason: events.Operator}}, "0"},
		"resumed":                    {[]c{{Action: stop, Scope: session, Reason: events.Operator}, {Action: resume, Scope: session}}, ""},
		"this agent":                 {[]c{{Action: stop, Scope: agent, AgentID: "a", TurnID: "t2"}, {Action: resume, Scope: agent, AgentID: "b"}}, "0"},
		"another agent":              {[]c{{Action: stop, Scope: agent, AgentID: "b", TurnID: "t2"}}, ""},
		"shadow":                     {[]c{{Action: stop, Scope: session, Shadow: true, TurnID: "t2"}}, ""},
		"this key, though allowed":   {[]c{{Action: stop, Scope: key, KeyID: "k"}, {Action: events.Allow, Scope: session}}, "0"},
		"another key":                {[]c{{Action: stop, Scope: key, KeyID: "other"}}, ""},
		"a key whose window is over": {[]c{{Action: stop, Scope: key, KeyID: "k", Until: now}}, ""},
		"a key's late old stop":      {[]c{{Action: resume, Scope: key, KeyID: "k", Seq: 2}, {Action: stop, Scope: key, KeyID: "k", Seq: 1}}, ""},
		"the strictest":              {[]c{{Action: stop, Scope: events.ScopeTenant, AllowFinalResponse: new(true)}, {Action: stop, Scope: key, KeyID: "k"}}, "1"},
	} {
		v, got := New(0), ""
		v.Apply(entries(test.commands...)...)
		if e := v.InForce(Subject{"acme", "k", "s", "a", "t2"}, now).Stop(); e != nil {
			got = e.ID
		}
		if got != test.want {
			t.Errorf("%s: stop %q is in force, want %q", name, got, test.want)
		}
		if e := v.InForce(Subject{"other", "k", "s", "a", "t2"}, now).Stop(); e != nil {
			t.Errorf("%s: another tenant is stopped", name)
		}
	}
}

func TestOrderAndRepeatsDoNotMatter(t *testing.T) {
	command := rapid.Custom(func(t *rapid.T) events.Command {
		return events.Command{
			Action:  rapid.SampledFrom([]events.Action{events.Allow, events.Observe, events.Block, events.Stop, events.Resume}).Draw(t, "action"),
			Scope:   rapid.SampledFrom([]events.Scope{events.ScopeAgent, events.ScopeSession, events.ScopeTenant}).Draw(t, "scope"),
			AgentID: rapid.SampledFrom([]string{"", "a"}).Draw(t, "agent"),
			EventID: "e",
		}
	})
	seeded.Check(t, func(t *rapid.T) {
		all := entries(rapid.SliceOfN(command, 1, 20).Draw(t, "commands")...)
		for _, e := range all {
			e.Seq = e.Offset
		}
		ordered, shuffled := New(0), New(0)
		ordered.Apply(all...)
		shuffled.Apply(rapid.Permutation(all).Draw(t, "order")...)
		late := *rapid.SampledFrom(all).Draw(t, "late copy")
		late.Offset = 99
		shuffled.Apply(&late)
		subject := Subject{Tenant: "acme", SessionID: "s", AgentID: "a"}
		if !reflect.DeepEqual(ordered.InForce(subject, time.Time{}), shuffled.InForce(subject, time.Time{})) ||
			ordered.Answer("acme", "s", "e") != shuffled.Answer("acme", "s", "e") {
			t.Fatal("the views differ")
		}
	})
}

func TestMemoryIsBoundedAndAStopOutlastsItsSessionsBlocks(t *testing.T) {
	v := New(100)
	v.Apply(entries(events.Command{Action: events.Stop, Scope: events.ScopeSession})...)
	for i := range 5000 {
		id, session := fmt.Sprint("c", i), "s"
		if i%2 == 0 {
			session = id
		}
		block := events.Command{ID: id, Action: events.Block, Scope: events.ScopeCall, Tenant: "acme", SessionID: session, CallID: id, EventID: id}
		v.advance([]*Entry{{block, int64(i + 1)}}, &stream.Batch{Next: int64(i + 2)})
	}
	if v.sessions.held > 100 || v.answers.Len() > 100 || v.seen.Len() > 400 || len(v.recent) > 100 {
		t.Errorf("%d held, %d answers, %d ids, %d recent", v.sessions.held, v.answers.Len(), v.seen.Len(), len(v.recent))
	}
	if inForce := v.InForce(Subject{Tenant: "acme", SessionID: "s"}, time.Time{}); inForce.Stop() == nil || inForce.Block("c4999") == nil {
		t.Errorf("forgot too much: %+v", inForce)
	}
	if kept, from, next := v.Since(0); from != kept[0].Offset || next != 5001 || int64(len(kept)) != next-from {
		t.Errorf("%d commands cover [%d, %d)", len(kept), from, next)
	}
}
