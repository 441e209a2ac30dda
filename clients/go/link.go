package doomstop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
)

const pollsPerRequest = 1000

// A link is the way to doomstop over HTTP. It posts events and reads commands from the replies,
// and it polls for the agents that are active.
type link struct {
	client   *Client
	endpoint *endpoint

	mu     sync.Mutex
	agents map[agent]*standing // those that have been active within pollFor
}

func (l *link) destination() emitter.Destination {
	send := func(ctx context.Context, _ int, records []stream.Record) (int64, error) {
		lines := make([][]byte, len(records))
		for i, record := range records {
			lines[i] = record.Value
		}
		return 0, l.exchange(ctx, lines)
	}
	return emitter.Destination{Partitions: func(context.Context) (int, error) { return connections, nil }, Append: send}
}

// exchange posts events, and gives the reply to their agents.
func (l *link) exchange(ctx context.Context, lines [][]byte) error {
	r, err := l.endpoint.post(ctx, lines)
	if err != nil {
		return err
	}
	var shared, answers []*view.Entry
	ofSessions := map[string][]*view.Entry{}
	for _, e := range r.Commands {
		if e == nil {
			continue
		}
		e.Tenant = l.client.tenant() // with a token, only the server knows its name
		if e.Shared() {
			shared = append(shared, e)
			continue
		}
		ofSessions[e.SessionID] = append(ofSessions[e.SessionID], e)
		answers = append(answers, e)
	}
	senders := map[agent]bool{}
	for _, line := range lines {
		names := gjson.GetManyBytes(line, "key_id", "session_id", "agent_id")
		senders[agent{keyID: names[0].Str, sessionID: names[1].Str, agentID: names[2].Str}] = true
	}

	l.client.silent.Store(false)
	l.mu.Lock()
	for a := range senders {
		if s := l.agents[a]; s != nil {
			s.update(slices.Concat(shared, ofSessions[a.sessionID]), slices.Contains(r.Unknown, a.sessionID), r.sentAt)
		}
	}
	l.mu.Unlock()
	// Last, because whoever waits for an answer goes on to read the rest.
	l.client.view.Apply(answers...)
	return nil
}

// poll keeps the active agents' standings fresh, until ctx ends. If it fails they grow stale, and then ask for themselves.
func (l *link) poll(ctx context.Context) error {
	for pause := firstPoll; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		pause = firstPoll
		if pings := l.duePings(); len(pings) > 0 && l.exchange(ctx, pings) != nil {
			pause = lastPoll
		}
	}
}

func (l *link) duePings() (pings [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a, s := range l.agents {
		if time.Since(s.activeAt) > pollFor || s.resting && !s.expecting && !s.fresh() {
			delete(l.agents, a)
		} else if s.pollIsDue() && len(pings) < pollsPerRequest {
			ping := events.Event{
				Type: events.Ping, Tenant: l.client.config.Tenant, KeyID: a.keyID, SessionID: a.sessionID, AgentID: a.agentID, TurnID: s.turnID,
			}
			line, _ := ping.Encode() // it holds only strings
			pings = append(pings, line)
		}
	}
	return pings
}

// with runs fn on an agent's standing, under the lock.
func (l *link) with(a agent, fn func(*standing)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.agents[a] == nil {
		l.agents[a] = &standing{agent: a, activeAt: time.Now()}
	}
	fn(l.agents[a])
}

func (l *link) sending(a agent, e *events.Event) {
	l.with(a, func(s *standing) {
		s.turnID = e.TurnID
		s.activeAt = time.Now()
		s.expecting = true
		s.resting = e.Type == events.SessionEnd
	})
}

func (l *link) distrust(a agent) { l.with(a, (*standing).distrust) }

func (l *link) inForce(a agent, turnID string) (f view.InForce) {
	l.with(a, func(s *standing) { f = s.inForce(turnID) })
	return f
}

func (l *link) trouble() error {
	if l.client.silent.Load() {
		return fmt.Errorf("no reply within %v", l.client.config.StartTimeout)
	}
	return nil
}

// learn waits for a reply, unless a recent one has said what is in force or doomstop is known to be down.
func (l *link) learn(ctx context.Context, session *Session) {
	var fresh, expecting bool
	settled := func() bool {
		l.with(session.agent, func(s *standing) { fresh, expecting = s.fresh(), s.expecting })
		return fresh || l.client.down(session.sessionID)
	}
	if settled() || !expecting && !session.ping(false) {
		return
	}
	waiting, cancel := context.WithTimeout(ctx, l.client.config.StartTimeout)
	defer cancel()
	if !l.client.view.Wait(waiting, settled) && ctx.Err() == nil {
		l.client.silent.Store(true)
		l.client.view.Wake()
	}
}
