package gateway

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// The least time between two questions about one agent's stop.
const (
	askPause           = time.Second
	askPauseUnanswered = 10 * time.Second
)

func (r *run) stopInForce() *events.Command {
	if stop := r.inForce().Stop(); stop != nil {
		return &stop.Command
	}
	return nil
}

// resume reports what is new in the request's history, and returns the stop in force, or nil.
func (r *run) resume() *events.Command {
	if f := r.inForce(); f.Unknown || f.Stop() != nil {
		r.askAboutStop()
	}
	stop := r.stopInForce()
	// Without an answer, a stop that has only just arrived may be one that this very request lifts.
	if waited := r.reportHistory(stop); waited {
		stop = r.stopInForce()
	}
	if stop == nil {
		r.memory.mu.Lock()
		defer r.memory.mu.Unlock()
		r.memory.hadFinal = false
		r.memory.ended = false
	}
	return stop
}

// askAboutStop learns of a stop that the view has forgotten, of one that has expired with its
// session, and of a final turn that another gateway gave.
func (r *run) askAboutStop() {
	stop := r.stopInForce()
	m := r.memory
	m.mu.Lock()
	// A new request may follow a prompt that lifted the stop through another gateway just now.
	mayBeLifted := stop != nil && m.heardBack && !slices.Contains(m.requests, r.requestDigest())
	due := time.Now().After(m.askAgain) || mayBeLifted
	m.mu.Unlock()
	if !due {
		return
	}
	ping := r.x.event(events.Ping, newID())
	ping.Await = true
	if stop != nil {
		ping.TurnID = stop.TurnID // the answer takes the stop's place, and must still name its turn
	}
	if !r.x.g.emit(ping) {
		return
	}
	answer := r.await(max(patience, r.x.config.AwaitTimeout), ping)[0]
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heardBack = answer != nil
	if answer == nil {
		m.askAgain = time.Now().Add(askPauseUnanswered)
		return
	}
	m.askAgain = time.Now().Add(askPause)
	if answer.Action != events.Stop {
		m.freeAt = answer.Offset
	}
}

// takeFinalTurn reports whether a stopped run may have one more step with its tools off.
func (r *run) takeFinalTurn(stop *events.Command) bool {
	if r.aside {
		return false
	}
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
	m.endedPrompts = r.prompts()
	r.owesFinal = !m.hadFinal && stop.FinalResponse()
	m.hadFinal = true
	return r.owesFinal
}
