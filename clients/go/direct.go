package doomstop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// silenceLimit is how long the control topic may go unread, and how often an unanswered question is put again.
const silenceLimit = 30 * time.Second

// direct is the way to doomstop through Kafka. The client's view follows the control topic, so it
// hears of a stop's end and never grows stale.
type direct struct {
	client *Client
	start  sync.Once
}

func (*direct) sending(agent, *events.Event) {}

func (*direct) distrust(agent) {}

func (d *direct) inForce(a agent, turnID string) view.InForce {
	subject := view.Subject{Tenant: d.client.config.Tenant, KeyID: a.keyID, SessionID: a.sessionID, AgentID: a.agentID, TurnID: turnID}
	return d.client.view.InForce(subject, time.Now())
}

func (d *direct) trouble() error {
	if time.Since(d.client.view.LastHeard()) > silenceLimit {
		return errors.New("commands cannot be read")
	}
	return nil
}

// started waits, once, until the stops in force are known or doomstop proves unreachable.
// The wait is shared by all sessions, so no one caller's context ends it.
func (d *direct) started() {
	c := d.client
	d.start.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), c.config.StartTimeout)
		defer cancel()
		c.view.Wait(ctx, func() bool { return !c.view.LastHeard().IsZero() || c.emitter.Stats().Failure != nil })
	})
}

// learn asks about a session whose stop the view may have missed. Each question is waited for
// once, so a processor that is down does not hold up every step.
func (d *direct) learn(ctx context.Context, s *Session) {
	d.started()
	unknown := s.unknown()
	s.mu.Lock()
	ask := unknown && time.Since(s.askedAt) > silenceLimit
	if ask {
		s.askedAt = time.Now()
	} else if !unknown {
		s.askedAt = time.Time{}
	}
	deadline := s.askedAt.Add(d.client.config.StartTimeout)
	s.mu.Unlock()
	if !unknown {
		return
	}
	if ask {
		s.ping(true)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	d.client.view.Wait(ctx, func() bool { return !s.unknown() || d.client.emitter.Failure(s.sessionID) != nil })
}
