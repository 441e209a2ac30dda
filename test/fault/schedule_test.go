package fault_test

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A stage is a point of a round at which faults end.
type stage int

const (
	atOnce      stage = iota
	afterAWhile       // for a fault that nothing can catch up through
	caughtUp          // every event is folded, with no help from the victim
	drained           // every caller has been told that a limit is reached
)

// aWhile is longer than the group's timeout.
const aWhile = 7 * time.Second

// A fault strikes while events and requests are flowing.
type fault struct {
	struck, name string
	victim       int
	// strike returns how to undo the fault, or nil.
	strike func(f *fleet, r *round, victim int) (undo func())
	ends   stage

	// forgets is set if a gateway loses requests in flight, whose cost can then only be estimated.
	forgets    bool
	agentShift time.Duration
}

func (f fault) String() string { return f.struck + ": " + f.name }

// A round is faults that strike together, while its own tenant drains its budgets.
type round struct {
	number int
	faults []fault
	// The workload's events from one number up to another are published in it.
	from, to int
	tenant   *tenant
}

func (r *round) has(test func(fault) bool) bool { return slices.ContainsFunc(r.faults, test) }

// schedule returns rounds with so many faults, or a few more, and at least five, which have every kind.
// The lists differ in length, so that faults meet in ever new ways.
func schedule(faults, events int, random *rand.Rand) (rounds []*round) {
	const everyKind = 5
	// Topics come before brokers, since deleting one needs a working cluster.
	lists := [][][]fault{agentFaults(), gatewayFaults(), processorFaults(), topicFaults(), brokerFaults(), operatorActs()}
	for n := 0; faults > 0 || n < everyKind; n++ {
		r := &round{number: n}
		for _, list := range lists {
			victims := random.Perm(3)
			for i, fault := range list[n%len(list)] {
				fault.victim = victims[i]
				r.faults = append(r.faults, fault)
			}
		}
		r.tenant = newTenant(r)
		rounds = append(rounds, r)
		faults -= len(r.faults)
	}
	for n, r := range rounds {
		r.from = n * events / len(rounds)
		r.to = (n + 1) * events / len(rounds)
	}
	return rounds
}
