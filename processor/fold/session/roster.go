package session

import (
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

// roster holds a session's agents.
type roster struct {
	ids     table.Hashes // of each member
	members []member

	retired table.Hashes
	returns int64
	lost    bool // an agent that was retired under a stop, or could not be listed as retired
}

// A member is an agent, and what its rules remember.
type member struct {
	active int64 // the session's count of events at the agent's latest
	agent  agent
	memory rules.Memory
}

func (m *member) isStopped() bool { return m.agent.stop != nil }

// restart forgets an agent's step count, and what its rules remember.
func (m *member) restart(keepStreaks bool) {
	m.agent.restartSteps()
	m.agent.observed = rules.Marks{}
	m.agent.interrupted = false
	m.memory.Restart(keepStreaks)
}

func (r *roster) subAgents() int {
	if len(r.members) > 0 && r.ids.At(0) == 0 {
		return len(r.members) - 1
	}
	return len(r.members)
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
	return &r.members[i].agent
}

// activate returns an agent's member, adding one if it is new.
func (r *roster) activate(id string, now int64) *member {
	i := r.ids.Index(agentHash(id))
	if i < 0 {
		i = r.add(id)
	}
	r.members[i].active = now
	return &r.members[i]
}

// add finds room for a new agent. The root is the first.
func (r *roster) add(id string) int {
	hash := agentHash(id)
	if r.retired.Has(hash) {
		r.returns++
	}
	i := len(r.members)
	if id != "" && r.subAgents() == policy.MaxAgentsLimit {
		i = r.retire()
	} else {
		r.members = slices.Grow(r.members, 1)[:i+1]
		r.ids.Push(hash, policy.MaxAgentsLimit+1)
	}
	if id == "" {
		r.members[i], r.members[0] = r.members[0], r.members[i]
		r.ids.Set(i, r.ids.At(0))
		i = 0
	}
	r.members[i] = member{agent: agent{id: id}}
	r.ids.Set(i, hash)
	return i
}

// retire frees the place of the sub-agent that has been idle longest, and under no stop if possible.
func (r *roster) retire() int {
	best := len(r.members) - 1
	for i := len(r.members) - r.subAgents(); i < len(r.members); i++ {
		this, other := &r.members[i], &r.members[best]
		if this.isStopped() != other.isStopped() {
			if other.isStopped() {
				best = i
			}
		} else if this.active < other.active {
			best = i
		}
	}
	if r.members[best].isStopped() || r.retired.Len() == mostRetired {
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
	for i := range codec.List(c, &r.members) {
		m := &r.members[i]
		stopped := m.isStopped() // which the agent says too
		c.Ints(&m.active)
		c.Bools(&stopped)
		if !c.Part(func() { m.agent.Walk(c) }) {
			m.agent = agent{}
		}
		if !c.Part(func() { m.memory.Walk(c) }) {
			m.memory = rules.Memory{}
		}
	}
	c.Require(r.ids.Len() == len(r.members) && r.subAgents() <= policy.MaxAgentsLimit)
}
