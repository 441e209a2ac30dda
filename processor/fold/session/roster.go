package session

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
)

// A session watches policy.MaxAgentsLimit sub-agents at once. One more retires the one that has been
// idle longest, which in a healthy session finished long ago. Past these bounds the session is
// stopped, since its rules would go blind.
const (
	// mostReturns is how many retired sub-agents may come back in one turn of the root.
	mostReturns = 16
	// mostRetired is how many may retire.
	mostRetired = 15 * policy.MaxAgentsLimit

	// Past crowd sub-agents, each remembers less.
	crowd = 64
)

// roster holds a session's agents. Each is decoded only when an event needs it, so the cost of an
// event hardly grows with their number.
type roster struct {
	ids   table.Hashes // of each seat's agent
	seats []seat

	retired table.Hashes
	returns int64
	lost    bool // an agent that was retired under a stop, or could not be listed as retired
}

type seat struct {
	active  int64 // the session's count of events at the agent's latest
	stopped bool  // valid while the agent is not open
	agent   lazy[agent, *agent]
	memory  lazy[rules.Memory, *rules.Memory]
}

func (s *seat) isStopped() bool {
	if s.agent.open {
		return s.agent.value.stop != nil
	}
	return s.stopped
}

// mayHold reports whether a hash may be anywhere in the agent's state, without decoding it.
func (s *seat) mayHold(hash uint64) bool {
	var stored [8]byte
	binary.LittleEndian.PutUint64(stored[:], hash)
	return s.agent.open || bytes.Contains(s.agent.stored, stored[:])
}

// restart forgets an agent's step count, and what its rules remember.
func (s *seat) restart(keepStreaks bool) {
	a := s.agent.get()
	a.restartSteps()
	a.observed = rules.Marks{}
	a.interrupted = false
	s.memory.get().Restart(keepStreaks)
}

func (r *roster) subAgents() int {
	if len(r.seats) > 0 && r.ids.At(0) == 0 {
		return len(r.seats) - 1
	}
	return len(r.seats)
}

func (r *roster) crowded() bool { return r.subAgents() > crowd }

// overflowed reports whether the session has more sub-agents than it can watch.
func (r *roster) overflowed() bool { return r.lost || r.returns > mostReturns }

// find returns an agent, or nil.
func (r *roster) find(id string) *agent {
	i := r.ids.Index(agentHash(id))
	if i < 0 {
		return nil
	}
	return r.seats[i].agent.get()
}

// activate returns an agent's seat, finding one if it is new.
func (r *roster) activate(id string, now int64) *seat {
	i := r.ids.Index(agentHash(id))
	if i < 0 {
		i = r.seat(id)
	}
	r.seats[i].active = now
	return &r.seats[i]
}

// seat finds room for a new agent. The root's seat is the first.
func (r *roster) seat(id string) int {
	hash := agentHash(id)
	if r.retired.Has(hash) {
		r.returns++
	}
	i := len(r.seats)
	if id != "" && r.subAgents() == policy.MaxAgentsLimit {
		i = r.retire()
	} else {
		r.seats = slices.Grow(r.seats, 1)[:i+1]
		r.ids.Push(hash, policy.MaxAgentsLimit+1)
	}
	if id == "" {
		r.seats[i], r.seats[0] = r.seats[0], r.seats[i]
		r.ids.Set(i, r.ids.At(0))
		i = 0
	}
	r.seats[i] = seat{agent: r.seats[i].agent.emptied(), memory: r.seats[i].memory.emptied()}
	r.seats[i].agent.get().id = id
	r.ids.Set(i, hash)
	return i
}

// retire frees the seat of the sub-agent that has been idle longest, and under no stop if possible.
func (r *roster) retire() int {
	best := len(r.seats) - 1
	for i := len(r.seats) - r.subAgents(); i < len(r.seats); i++ {
		this, other := &r.seats[i], &r.seats[best]
		if this.isStopped() != other.isStopped() {
			if other.isStopped() {
				best = i
			}
		} else if this.active < other.active {
			best = i
		}
	}
	if r.seats[best].isStopped() || r.retired.Len() == mostRetired {
		r.lost = true
	}
	r.retired.Add(r.ids.At(best), mostRetired)
	return best
}

func (r *roster) walk(c *codec.Codec) {
	r.ids.Walk(c)
	r.retired.Walk(c)
	c.Ints(&r.returns)
	c.Bools(&r.lost)
	for i := range codec.List(c, &r.seats) {
		s := &r.seats[i]
		s.stopped = s.isStopped()
		c.Ints(&s.active)
		c.Bools(&s.stopped)
		s.agent.walk(c)
		s.memory.walk(c)
	}
	c.Require(r.ids.Len() == len(r.seats) && r.subAgents() <= policy.MaxAgentsLimit)
}
