package fault_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"syscall"

	"github.com/doomstop/doomstop/test/rig"
)

// A fault strikes while events and requests are flowing.
type fault struct {
	name   string
	victim int
	strike func(f *fleet, victim int)
	// heal undoes the fault at once. lift does so only when the rest have caught up without the victim.
	heal, lift func(f *fleet, victim int)

	inKafka bool
	// forgets is set if a gateway loses requests in flight, whose cost can then only be estimated.
	forgets bool
}

func (f fault) String() string { return f.name }

// A round is faults that strike together.
type round []fault

func (r round) forgets() bool { return slices.ContainsFunc(r, func(f fault) bool { return f.forgets }) }

// schedule returns rounds with so many faults, or a few more. Each strikes two or three gateways and
// two processors, and one in four strikes Kafka too. The first three have every kind of fault.
func schedule(faults int, random *rand.Rand) (rounds []round) {
	aim := func(r round, some []fault) round {
		victims := random.Perm(3)
		for i, fault := range some {
			fault.victim = victims[i]
			r = append(r, fault)
		}
		return r
	}
	for n := 0; faults > 0; n++ {
		r := aim(nil, gatewayFaults(n))
		r = aim(r, processorFaults(n))
		r = aim(r, kafkaFaults(n))
		rounds = append(rounds, r)
		faults -= len(r)
	}
	return rounds
}

func gatewayFaults(round int) []fault {
	restart := func(f *fleet, i int) { f.gateways.start(i) }
	paused := fault{
		name:   "a paused gateway",
		strike: func(f *fleet, i int) { f.gateways.processes[i].Signal(syscall.SIGSTOP) },
		lift:   func(f *fleet, i int) { f.gateways.processes[i].Signal(syscall.SIGCONT) },
	}
	killed := fault{
		name:    "a killed gateway",
		strike:  func(f *fleet, i int) { f.gateways.processes[i].Kill() },
		heal:    restart,
		forgets: true,
	}
	wiped := fault{
		name: "a wiped gateway",
		strike: func(f *fleet, i int) {
			f.gateways.processes[i].Kill()
			rig.Must(f.t, os.RemoveAll(f.gateways.dirs[i]))
		},
		heal:    restart,
		forgets: true,
	}
	turns := [][]fault{{wiped, killed, paused}, {paused, paused}, {killed, paused}, {killed, killed, killed}, {killed, wiped, killed}}
	return turns[round%len(turns)]
}

func processorFaults(round int) []fault {
	killed := fault{
		name:   "a killed processor",
		strike: func(f *fleet, i int) { f.processors[i].Kill() },
		lift:   (*fleet).start,
	}
	paused := fault{
		name:   "a paused processor",
		strike: func(f *fleet, i int) { f.processors[i].Signal(syscall.SIGSTOP) },
		lift:   func(f *fleet, i int) { f.processors[i].Signal(syscall.SIGCONT) },
	}
	wiped := fault{
		name: "a wiped processor",
		strike: func(f *fleet, i int) {
			f.processors[i].Kill()
			rig.Must(f.t, os.RemoveAll(f.dirs[i]))
		},
		heal: (*fleet).start,
	}
	restarted := fault{
		name:   "a processor that leaves and joins",
		strike: func(f *fleet, i int) { f.processors[i].Stop() },
		heal:   (*fleet).start,
	}
	turns := [][]fault{
		{restarted, paused}, {killed, wiped}, {wiped, wiped}, {killed, paused},
		{restarted, wiped}, {paused, wiped}, {restarted, killed},
	}
	return turns[round%len(turns)]
}

func kafkaFaults(round int) []fault {
	restart := func(f *fleet, _ int) { f.restartBrokers() }
	switch {
	case round%6 == 1:
		return []fault{{
			name: "a killed leader",
			strike: func(f *fleet, _ int) {
				led := []string{f.Topics.Events, f.Topics.SessionChangelog, f.Topics.Control, f.Topics.Totals, f.Topics.Balances}
				f.Broker.Apache.Kill(f.leader(led[round/6%len(led)]))
			},
			lift:    restart,
			inKafka: true,
		}}
	case round%12 == 2:
		return []fault{{
			name: "all brokers killed",
			strike: func(f *fleet, _ int) {
				for broker := range 3 {
					f.Broker.Apache.Kill(broker)
				}
			},
			heal:    restart,
			inKafka: true,
		}}
	}
	return nil
}
