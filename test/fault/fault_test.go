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
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

var (
	faultCount = flag.Int("faults", 15, "the least number of faults to inject; the default has every kind")
	eventCount = flag.Int("events", 30_000, "events to publish")
	seed       = flag.Uint64("seed", 1, "seed of the events and of the victims")
)

// roundTime bounds a round, in which three brokers may have to start on a busy machine.
const roundTime = 3 * rig.Patience

type fleet struct {
	*rig.Rig
	t          *testing.T
	dirs       [3]string
	processors [3]*rig.Process
	gateways   *gateways
}

func (f *fleet) start(i int) {
	f.processors[i] = f.Processor(f.dirs[i], "--cache-mib", "4") // so that Pebble is read too
}

// awaitProcessors waits until each has joined the group, so that the next fault finds it at work.
func (f *fleet) awaitProcessors() {
	for _, p := range f.processors {
		p.AwaitLog("assigned: fold=session")
	}
}

// leader returns the broker that leads a partition of a topic.
func (f *fleet) leader(topic string) (id int) {
	rig.Eventually(f.t, "a leader", func() bool {
		response, err := f.Admin.Metadata(rig.Context(f.t), &kafkago.MetadataRequest{Topics: []string{topic}})
		if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return false
		}
		id = response.Topics[0].Partitions[0].Leader.ID
		return id >= 0
	})
	return id
}

// restartBrokers waits until the cluster could lose another broker.
func (f *fleet) restartBrokers() {
	rig.Must(f.t, f.Broker.Apache.Restart(f.t.Context()))
	rig.Eventually(f.t, "every replica to catch up", func() bool {
		transport := &kafkago.Transport{}
		defer transport.CloseIdleConnections()
		response, err := (&kafkago.Client{Addr: f.Admin.Addr, Transport: transport, Timeout: 5 * time.Second}).Metadata(rig.Context(f.t), &kafkago.MetadataRequest{})
		return err == nil && len(response.Topics) > 0 && !slices.ContainsFunc(response.Topics, func(topic kafkago.Topic) bool {
			return slices.ContainsFunc(topic.Partitions, func(p kafkago.Partition) bool { return len(p.Isr) < 3 })
		})
	})
}

func TestFaultsChangeNothing(t *testing.T) {
	rig.Need(t, "java", "mvn")
	broker, err := rig.StartApache(kafka.Options{Brokers: 3})
	rig.Must(t, err)
	t.Cleanup(broker.Close)
	f := &fleet{Rig: broker.Rig(t, topics.Layout{}), t: t}
	load := workload.New(workload.Shape{Seed: *seed, Events: *eventCount, Sessions: *eventCount / 100, Hashed: true})
	rounds := schedule(*faultCount, rand.New(rand.NewPCG(*seed, 0)))
	want := foldOffline(t, load, roundBudgets(len(rounds)))
	f.Run("policy", "apply", rig.File(t, "policy.yaml", want.policy.Text))
	for i := range f.processors {
		f.dirs[i] = t.TempDir()
		f.start(i)
	}
	f.awaitProcessors()
	f.gateways = startGateways(f, len(rounds))

	struck := map[string]int{}
	took := map[string][]time.Duration{}
	for n, r := range rounds {
		duration := f.play(r, load, n*load.Events/len(rounds), (n+1)*load.Events/len(rounds)).Round(100 * time.Millisecond)
		t.Logf("round %d: caught up %v after %v", n, duration, r)
		brokers := "healthy brokers"
		for _, fault := range r {
			struck[fault.name]++
			if fault.inKafka {
				brokers = fault.name
			}
		}
		took[brokers] = append(took[brokers], duration)
	}
	t.Logf("%d faults in %d rounds: %v", len(slices.Concat(rounds...)), len(rounds), struck)
	for _, name := range slices.Sorted(maps.Keys(took)) {
		t.Logf("with %s, all caught up after %v", name, slices.Sorted(slices.Values(took[name])))
	}
	f.gateways.stop()
	f.Settle()
	want.compare(f)
	f.gateways.compare()
	t.Log(f.Run("replay", "--verify"))
}

// play publishes some of the events and drains a budget of its own, through a round's faults. It
// returns how long it took from the first fault until all events were folded.
func (f *fleet) play(r round, load *workload.Workload, from, to int) time.Duration {
	t := f.t
	ctx, cancel := context.WithTimeout(t.Context(), roundTime)
	defer cancel()
	crowd := f.gateways.beginRound(ctx, r.forgets())

	// A third of the events comes before the faults, a third while they strike, and a third after.
	third := (to - from) / 3
	rig.Must(t, f.publish(ctx, load, from, from+third))
	var publisher errgroup.Group
	publisher.SetLimit(1)
	publisher.Go(func() error { return f.publish(ctx, load, from+third, to-third) })

	began := time.Now()
	for _, fault := range r {
		fault.strike(f, fault.victim)
	}
	crowd.release()
	for _, fault := range slices.Backward(r) { // Kafka first, since a processor does not start without it
		if fault.heal != nil {
			fault.heal(f, fault.victim)
		}
	}
	publisher.Go(func() error { return f.publish(ctx, load, to-third, to) })
	rig.Must(t, publisher.Wait())
	if err := stream.Retry(ctx, nil, "catch up", func() error {
		_, err := questions.Asker{Cluster: f.Cluster, Patient: true}.Settle(ctx)
		return err
	}); err != nil {
		t.Fatalf("after %v: %v", r, err)
	}
	took := time.Since(began)

	for _, fault := range r {
		if fault.lift != nil {
			fault.lift(f, fault.victim)
		}
	}
	f.awaitProcessors()
	crowd.wait()
	for _, p := range slices.Concat(f.processors[:], f.gateways.processes[:]) {
		if !p.Running() {
			t.Fatalf("%s ended after %v", p, r)
		}
	}
	return took
}

// publish sends events in batches, with one session in ten to the wrong partition.
func (f *fleet) publish(ctx context.Context, load *workload.Workload, from, to int) error {
	const batchSize = 500
	batches := map[int][]stream.Record{}
	n := from
	for e := range load.Range(from, to, nil) {
		p := stream.Home(load.SessionID(e.Session), topics.DefaultPartitions)
		if e.Session%10 == 9 {
			p = (p + 1) % topics.DefaultPartitions
		}
		batches[p] = append(batches[p], stream.Record{Value: slices.Clone(e.JSON)})
		n++
		if n%batchSize != 0 && n != to {
			continue
		}
		for p, records := range batches {
			if err := f.Cluster.Publish(ctx, f.Topics.Events, p, records); err != nil {
				return fmt.Errorf("publish: %w", err)
			}
		}
		clear(batches)
	}
	return nil
}
