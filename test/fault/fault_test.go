// Package fault_test runs three Apache Kafka brokers and three processors through faults under
// load, and compares what comes out with the folds' answer to the same events.
package fault_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/events/topics"
	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

var (
	faultCount = flag.Int("faults", 6, "faults to inject, each kind in turn")
	eventCount = flag.Int("events", 60_000, "events to publish")
	seed       = flag.Uint64("seed", 1, "seed of the events and of the victims")
)

type fleet struct {
	*rig.Rig
	t          *testing.T
	rand       *rand.Rand
	dirs       [3]string
	processors [3]*rig.Process
}

func (f *fleet) start(i int) {
	f.processors[i] = f.Processor(f.dirs[i], "--cache-mib", "4") // so that Pebble is read too
	f.processors[i].AwaitLog("assigned: fold=session")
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

// A fault strikes while events are flowing. It calls survive to wait until they have all been folded.
type fault struct {
	name   string
	strike func(f *fleet, victim int, survive func())
}

func faults() []fault {
	return []fault{
		{"kill -9", func(f *fleet, i int, survive func()) {
			f.processors[i].Kill()
			survive()
			f.start(i)
		}},
		{"SIGSTOP past the group timeout", func(f *fleet, i int, survive func()) {
			f.processors[i].Signal(syscall.SIGSTOP)
			survive()
			f.processors[i].Signal(syscall.SIGCONT)
		}},
		{"killed leader", func(f *fleet, i int, survive func()) {
			f.Broker.Apache.Kill(f.leader([]string{f.Topics.Events, f.Topics.SessionChangelog, f.Topics.Control}[i]))
			survive()
			f.restartBrokers()
		}},
		{"wiped data directory", func(f *fleet, i int, survive func()) {
			f.processors[i].Kill()
			rig.Must(f.t, os.RemoveAll(f.dirs[i]))
			f.start(i)
			survive()
		}},
		{"all brokers down", func(f *fleet, _ int, survive func()) {
			for broker := range 3 {
				f.Broker.Apache.Kill(broker)
			}
			f.restartBrokers()
			survive()
		}},
		{"leave and join", func(f *fleet, i int, survive func()) {
			f.processors[i].Stop()
			f.start(i)
			survive()
		}},
	}
}

func TestFaultsChangeNothing(t *testing.T) {
	rig.Need(t, "java", "mvn")
	broker, err := rig.StartApache(kafka.Options{Brokers: 3})
	rig.Must(t, err)
	t.Cleanup(broker.Close)
	f := &fleet{Rig: broker.Rig(t, topics.Layout{}), t: t, rand: rand.New(rand.NewPCG(*seed, 0))}
	load := workload.New(workload.Shape{Seed: *seed, Events: *eventCount, Sessions: *eventCount / 100, Hashed: true})
	want := foldOffline(t, load)
	f.Run("policy", "apply", rig.File(t, "policy.yaml", want.policy.Text))
	for i := range f.processors {
		f.dirs[i] = t.TempDir()
		f.start(i)
	}

	took := map[string][]time.Duration{}
	for n := range *faultCount {
		fault, from, to := faults()[n%len(faults())], n**eventCount / *faultCount, (n+1)**eventCount / *faultCount
		flowing, published := make(chan struct{}), make(chan error, 1)
		go func() { published <- f.publish(rig.Context(t), load, from, to, flowing) }()
		<-flowing
		began := time.Now()
		fault.strike(f, f.rand.IntN(3), func() {
			rig.Must(t, <-published)
			ctx := rig.Context(t)
			if err := stream.Retry(ctx, nil, "catch up", func() error { return f.Cluster.Settle(ctx) }); err != nil {
				t.Fatalf("fault %d, %s: %v", n, fault.name, err)
			}
			took[fault.name] = append(took[fault.name], time.Since(began).Round(100*time.Millisecond))
		})
		for _, p := range f.processors {
			if !p.Running() {
				t.Fatalf("a processor ended during fault %d, %s", n, fault.name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(took)) {
		slices.Sort(took[name])
		t.Logf("%s: all caught up after %v", name, took[name])
	}
	f.Settle()
	want.compare(f)
	t.Log(f.Run("replay", "--verify"))
}

// publish sends events in rounds, with one session in ten to the wrong partition. It closes flowing
// a third of the way through.
func (f *fleet) publish(ctx context.Context, load *workload.Workload, from, to int, flowing chan<- struct{}) error {
	const round = 500
	batches, n := map[int][]stream.Record{}, from
	defer func() {
		if n <= from+(to-from)/3 {
			close(flowing)
		}
	}()
	for e := range load.Range(from, to, nil) {
		p := (stream.Home(load.SessionID(e.Session), topics.DefaultPartitions) + e.Session%10/9) % topics.DefaultPartitions
		batches[p] = append(batches[p], stream.Record{Value: slices.Clone(e.JSON)})
		if n++; n == from+(to-from)/3+1 {
			close(flowing)
		}
		if n%round != 0 && n != to {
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
