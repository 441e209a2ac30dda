package view

import "hash/maphash"

const (
	// knownPerCommand is how many agents a view knows about for each command that it keeps.
	// An agent takes two words, and a command a hundred.
	knownPerCommand = 32
	// A tenant's sessions share this many records of loss. Sharing one costs only a question.
	lossSlots = 4096
)

type (
	agentKey struct{ tenant, session, agent string }
	lossKey  struct {
		tenant string
		slot   uint64
	}
)

// knowledge tells the agents for which a view has missed no stop from those for which it may
// have. It errs only toward not knowing.
type knowledge struct {
	// fromStart is set if the view has read every command that was ever given.
	fromStart bool
	seed      maphash.Seed
	// losses counts the stops dropped. lostAt is that count at a slot's latest loss.
	losses int64
	lostAt map[lossKey]int64
	// These hold the count of losses when an agent was learned of. When young is full it
	// becomes old, so an agent is forgotten once size others were used since it was.
	young, old map[uint64]int64
	size       int
}

func newKnowledge(size int) *knowledge {
	return &knowledge{seed: maphash.MakeSeed(), lostAt: map[lossKey]int64{}, young: map[uint64]int64{}, size: size}
}

func (k *knowledge) slot(tenant, session string) lossKey {
	return lossKey{tenant, maphash.String(k.seed, session) % lossSlots}
}

// lose records that a stop of the session, or of one of its agents, was dropped.
func (k *knowledge) lose(tenant, session string) {
	k.losses++
	k.lostAt[k.slot(tenant, session)] = k.losses
}

func (k *knowledge) learn(tenant, session, agent string) {
	if !k.has(tenant, session, agent) {
		k.keep(maphash.Comparable(k.seed, agentKey{tenant, session, agent}), k.losses)
	}
}

func (k *knowledge) has(tenant, session, agent string) bool {
	lostAt := k.lostAt[k.slot(tenant, session)]
	if k.fromStart && lostAt == 0 {
		return true
	}
	key := maphash.Comparable(k.seed, agentKey{tenant, session, agent})
	if learnedAt, ok := k.young[key]; ok {
		return learnedAt >= lostAt
	}
	learnedAt, ok := k.old[key]
	if ok {
		k.keep(key, learnedAt)
	}
	return ok && learnedAt >= lostAt
}

func (k *knowledge) keep(key uint64, learnedAt int64) {
	if len(k.young) >= k.size {
		k.old = k.young
		k.young = map[uint64]int64{}
	}
	k.young[key] = learnedAt
}
