// Package fault_test runs three Apache Kafka brokers, three processors and three gateways through
// faults under load. It compares what comes out with the folds' answer to the same events, and the
// provider's bill with the limits.
package fault_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/clock"
	"github.com/doomstop/doomstop/test/rig"
)

var (
	faultCount = flag.Int("faults", 0, "the least number of faults to inject; the default has every kind")
	eventCount = flag.Int("events", 30_000, "events to publish")
	seed       = flag.Uint64("seed", 1, "seed of the events and of the victims")
)

// roundTime bounds a round, in which three brokers may have to start on a busy machine.
const roundTime = 3 * rig.Patience

type fleet struct {
	*rig.Rig
	t      *testing.T
	binary string
	load   *workload.Workload
	rounds []*round

	brokerClocks [3]*clock.Clock
	processors   [3]*machine
	gateways     *gateways
	timesRead    map[string][]int64 // by topic and partition, the offset below which readTimes has been
}

// run runs an operator's command, expects success and returns its results.
func (f *fleet) run(args ...string) string {
	f.t.Helper()
	return f.begin(args...).Succeeds()
}

func (f *fleet) begin(args ...string) *rig.Process {
	return rig.StartBinary(f.t, f.binary, f.Env(""), args...)
}

// awaitProcessors waits until each has joined the group, so that the next fault finds it at work.
func (f *fleet) awaitProcessors() {
	for _, p := range f.processors {
		p.AwaitLog("assigned: fold=session")
	}
}

func TestFaultsChangeNothing(t *testing.T) {
	rig.Need(t, "java", "mvn", "gcc", "prlimit")
	f := &fleet{
		t:         t,
		binary:    clock.Build(t, "../../cmd/doomstop"),
		load:      workload.New(workload.Shape{Seed: *seed, Events: *eventCount, Sessions: *eventCount / 100, Hashed: true}),
		rounds:    schedule(*faultCount, *eventCount, rand.New(rand.NewPCG(*seed, 0))),
		timesRead: map[string][]int64{},
	}
	want := f.foldOffline()
	f.startBrokers()
	f.run("policy", "apply", rig.File(t, "policy.yaml", f.policy()))
	for i := range f.processors {
		f.processors[i] = f.startMachine("run", "--http", "127.0.0.1:0", "--cache-mib", "4") // so that Pebble is read too
	}
	f.awaitProcessors()
	f.gateways = startGateways(f)

	took := map[string][]time.Duration{}
	for _, r := range f.rounds {
		began := time.Now()
		duration := f.play(r).Round(100 * time.Millisecond)
		t.Logf("round %d took %v, and had caught up %v after %q", r.number, time.Since(began).Round(time.Second), duration, r.faults)
		brokers := "brokers healthy"
		for _, fault := range r.faults {
			if fault.struck == "broker" {
				brokers = fault.String()
			}
		}
		took[brokers] = append(took[brokers], duration)
	}
	f.logFaults()
	for _, name := range slices.Sorted(maps.Keys(took)) {
		times := slices.Sorted(slices.Values(took[name]))
		t.Logf("%s: all had caught up after %v at the median, of %v", name, times[len(times)/2], times)
	}
	f.gateways.stop()
	f.Settle()
	want.compare(f)
	f.compareBills()
	t.Log(f.run("replay", "--verify"))
}

func (f *fleet) logFaults() {
	counts := map[string]map[string]int{}
	total := 0
	for _, r := range f.rounds {
		for _, fault := range r.faults {
			if counts[fault.struck] == nil {
				counts[fault.struck] = map[string]int{}
			}
			counts[fault.struck][fault.name]++
			total++
		}
	}
	f.t.Logf("%d faults in %d rounds", total, len(f.rounds))
	for _, struck := range slices.Sorted(maps.Keys(counts)) {
		var kinds []string
		for _, name := range slices.Sorted(maps.Keys(counts[struck])) {
			kinds = append(kinds, fmt.Sprint(counts[struck][name], " ", name))
		}
		f.t.Logf("%s: %s", struck, strings.Join(kinds, ", "))
	}
}

// play publishes some of the events and drains a tenant's budgets, through a round's faults. It
// returns how long it took from the first fault until all events were folded.
func (f *fleet) play(r *round) time.Duration {
	t := f.t
	ctx, cancel := context.WithTimeout(t.Context(), roundTime)
	defer cancel()
	f.makeOtherKey(r.tenant)
	crowd := f.gateways.beginRound(ctx, r.tenant)
	rig.Must(t, f.publish(ctx, r, beforeFaults))
	var publisher errgroup.Group
	publisher.Go(func() error { return f.publish(ctx, r, duringFaults) })

	began := time.Now()
	undos := map[stage][]func(){}
	for _, fault := range r.faults {
		if fault.strike == nil {
			continue
		}
		if undo := fault.strike(f, r, fault.victim); undo != nil {
			undos[fault.ends] = append(undos[fault.ends], undo)
		}
	}
	end := func(s stage) {
		for _, undo := range slices.Backward(undos[s]) { // Kafka before a processor, which does not start without it
			undo()
		}
	}
	crowd.release()
	end(atOnce)
	if len(undos[afterAWhile]) > 0 {
		time.Sleep(time.Until(began.Add(aWhile)))
		end(afterAWhile)
	}
	rig.Must(t, publisher.Wait())
	rig.Must(t, f.publish(ctx, r, afterFaults))
	if err := stream.Retry(ctx, nil, "catch up", func() error {
		_, err := questions.Asker{Cluster: f.Cluster, Patient: true}.Settle(ctx)
		return err
	}); err != nil {
		t.Fatalf("after %q: %v", r.faults, err)
	}
	took := time.Since(began)

	end(caughtUp)
	f.awaitProcessors()
	crowd.wait()
	end(drained)
	// An operator may have added credit, or a clock have shown another day, since some were refused.
	f.gateways.call(ctx, r.tenant)()
	r.tenant.shown = f.readTimes()
	for _, m := range slices.Concat(f.processors[:], f.gateways.machines[:]) {
		if !m.Running() {
			t.Fatalf("%s ended after %q", m, r.faults)
		}
	}
	return took
}
