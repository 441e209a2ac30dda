package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

// questionWait is the least that the server waits to learn of a session that it does not know.
// It is within the 2 s that a client waits for its first reply.
const questionWait = 1500 * time.Millisecond

// subject leaves out the turn, so that all of an agent's events have the same one.
func (it *item) subject() view.Subject {
	e := &it.event
	return view.Subject{Tenant: e.Tenant, KeyID: e.KeyID, SessionID: e.SessionID, AgentID: e.AgentID}
}

// asks reports whether the event's answer will show if its agent is stopped.
func (it *item) asks() bool { return it.event.Await && canAsk(&it.event) }

// canAsk leaves out what belongs to a step but is no call: a final step's usage is allowed under a stop.
func canAsk(e *events.Event) bool { return e.Step == "" || e.Type == events.ToolCall }

// askForAnswer makes the item's record an awaited one, and reports false if that would be too large.
func (it *item) askForAnswer() bool {
	it.event.ID = cmp.Or(it.event.ID, rand.Text())
	question := it.event
	question.Await = true
	record, err := emitter.Record(&question)
	if err == nil {
		it.record = record
	}
	return err == nil
}

func (s *Server) unknown(subject view.Subject) bool {
	return s.view.InForce(subject, time.Now()).Unknown
}

// addQuestions awaits one event of each agent that may be under a stop which the view lacks.
// So a sender that only reads its replies is never told that a stopped session is free.
func (s *Server) addQuestions(items []*item) {
	settled := map[view.Subject]bool{}
	for _, it := range items {
		if it.asks() {
			settled[it.subject()] = true
		}
	}
	for _, it := range items {
		subject := it.subject()
		if settled[subject] || !canAsk(&it.event) {
			continue
		}
		if s.unknown(subject) {
			if !it.askForAnswer() {
				continue
			}
			it.event.Await = true
		}
		settled[subject] = true
	}
}

// await waits for the answers to the sender's questions and to the server's own.
func (s *Server) await(ctx context.Context, items []*item, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, max(wait, questionWait))
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	senders, cancelSenders := context.WithTimeout(ctx, wait)
	defer cancelSenders()
	for _, it := range items {
		e := &it.event
		if it.awaited {
			s.view.Await(senders, e.Tenant, e.SessionID, e.ID)
		} else if e.Await {
			s.view.Wait(ctx, func() bool { return !s.unknown(it.subject()) })
		}
	}
}

// addCommands puts in the reply the answers that have come, and what is in force.
func (s *Server) addCommands(grant access.Grant, console string, items []*item, out *reply) {
	commands := map[string]*view.Entry{}
	add := func(entries ...*view.Entry) {
		for _, e := range entries {
			if e != nil {
				commands[e.ID] = withNotice(shownTo(grant, e), console)
			}
		}
	}
	type asker struct {
		view.Subject
		unnamedKey bool
	}
	turns := map[asker]string{} // the turn of each one's last event
	for _, it := range items {
		e := &it.event
		turns[asker{it.subject(), it.unnamedKey}] = e.TurnID
		if !it.awaited {
			continue
		}
		answer := s.view.Answer(e.Tenant, e.SessionID, e.ID)
		if answer == nil {
			out.Unanswered = append(out.Unanswered, e.ID)
		}
		add(answer)
	}
	unknown := map[string]bool{}
	for who, turn := range turns {
		subject := who.Subject
		subject.TurnID = turn
		inForce := s.view.InForce(subject, time.Now())
		for _, stop := range inForce.Stops {
			stop = withNotice(shownTo(grant, stop), console)
			if who.unnamedKey {
				stop = forUnnamedKey(stop)
			}
			commands[stop.ID] = stop
		}
		add(inForce.Pauses...)
		add(inForce.Advice...)
		add(inForce.Observe)
		if inForce.Unknown {
			unknown[subject.SessionID] = true
		}
	}
	out.Unknown = slices.Sorted(maps.Keys(unknown))
	out.Commands = slices.SortedFunc(maps.Values(commands), func(a, b *view.Entry) int { return cmp.Compare(a.Offset, b.Offset) })
}
