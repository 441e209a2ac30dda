package runtime

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/store"
)

// A world runs real workers and real stores on a simulated Kafka. Each worker is a coroutine that
// stops before and after every call to Kafka, so a seed decides the whole schedule.
type world struct {
	t       testing.TB
	rand    *rand.Rand
	topics  stream.Topics
	logs    map[string][]*partitionLog
	now     time.Time
	inputAt int64 // the append time of the events topic
	faulty  bool
	late    []func() // requests that are still on their way
	nodes   []*node
	metrics *metrics
	counts  map[string]int // of what has happened
	// longestTurn is the most time that one turn of a worker takes.
	longestTurn  time.Duration
	longestFetch int64 // in records
	// fixedAdmin, if set, serves every worker. Each fresh copy would decode the price list again.
	fixedAdmin *admin.Log
	// durable holds the greatest offset of each input partition that has been committed.
	durable map[*partitionLog]int64
	// commits holds the latest commit of each that has landed.
	commits map[*partitionLog]stream.Commit
	// clockError holds how far the clock of each partition's broker is wrong.
	clockError map[*partitionLog]time.Duration
	// ids holds those of the topics. If it is nil, no topic is ever found to be new.
	ids topicIDs
	// down holds the topics that take no write.
	down map[string]bool
}

type partitionLog struct {
	Start   int64
	Records []stream.Record // from Start on
}

func (l *partitionLog) end() int64 { return l.Start + int64(len(l.Records)) }

const homes = 2

func newWorld(t testing.TB, seed uint64) *world {
	w := &world{t: t, rand: rand.New(rand.NewPCG(seed, 1)), topics: stream.Names(""), logs: map[string][]*partitionLog{},
		now: time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC), metrics: newMetrics(nil), counts: map[string]int{}, durable: map[*partitionLog]int64{},
		commits: map[*partitionLog]stream.Commit{}, longestTurn: 150 * time.Millisecond, longestFetch: 6}
	for _, topic := range w.topics.All() {
		w.logs[topic] = []*partitionLog{{}}
	}
	w.logs[w.topics.Events], w.logs[w.topics.SessionChangelog] = []*partitionLog{{}, {}}, []*partitionLog{{}, {}}
	t.Cleanup(w.close)
	return w
}

func (w *world) close() {
	for _, n := range w.nodes {
		n.crash()
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) chance(what string, percent int) bool {
	happens := w.faulty && w.rand.IntN(100) < percent
	if happens {
		w.counts[what]++
	}
	return happens
}

// client is a process's connection. The zero value but for world meets no fault.
type client struct {
	*world
	yield func(struct{}) bool
	dead  bool
}

var errNetwork = errors.New("simulated failure")

// pause lets others run, and reports whether this process is still alive.
func (c *client) pause() bool {
	c.dead = c.dead || c.yield != nil && !c.yield(struct{}{})
	return !c.dead
}

// start runs a worker's job as a coroutine, which gets on a little whenever the worker asks after it.
func (c *client) start(work func()) sinks.Job {
	var yieldToWorker func(struct{}) bool
	resume, _ := iter.Pull(func(yield func(struct{}) bool) {
		yieldToWorker = yield
		yield(struct{}{})
		work()
	})
	_, running := resume()
	advance := func() {
		workers := c.yield
		c.yield = yieldToWorker
		_, running = resume()
		c.yield = workers
	}
	return func(patience time.Duration) bool {
		steps := c.rand.IntN(6)
		if patience > 0 {
			steps += c.rand.IntN(12)
		}
		for ; running && (patience == sinks.Forever || steps > 0); steps-- {
			advance()
			c.pause()
		}
		return !running
	}
}

func (c *client) fault(what string, percent int) bool {
	return c.yield != nil && c.chance(what, percent)
}

// write makes a request that may be lost, land late, land twice or lose its answer.
func (c *client) write(land func()) error {
	if !c.pause() || c.fault("lost write", 3) {
		return errNetwork
	}
	if c.fault("late write", 4) {
		c.late = append(c.late, land)
		return errNetwork
	}
	if land(); c.fault("repeated write", 4) {
		c.late = append(c.late, land)
	}
	if c.fault("lost answer", 3) || !c.pause() {
		return errNetwork
	}
	return nil
}

func (c *client) Append(_ context.Context, topic string, partition int, records []stream.Record) (int64, error) {
	records = slices.Clone(records)
	for i := range records {
		records[i].Value = bytes.Clone(records[i].Value)
	}
	for len(c.logs[topic]) <= partition { // a topic that a fixture's release did not have
		c.logs[topic] = append(c.logs[topic], &partitionLog{})
	}
	if c.down[topic] {
		c.pause()
		return 0, errNetwork
	}
	first := int64(-1)
	err := c.write(func() {
		log := c.logs[topic][partition]
		if first < 0 {
			first = log.end()
		}
		for _, r := range records {
			if r.Offset, r.Time = log.end(), c.now.UnixMilli(); topic == c.topics.Events {
				r.Time = c.inputAt
			}
			r.Time += c.clockError[log].Milliseconds()
			log.Records = append(log.Records, r)
		}
	})
	return first, err
}

func (c *client) Publish(ctx context.Context, topic string, partition int, records []stream.Record) error {
	for some := range slices.Chunk(records, 3) {
		for _, err := c.Append(ctx, topic, partition, some); err != nil; _, err = c.Append(ctx, topic, partition, some) {
			if c.dead || ctx.Err() != nil {
				return err
			}
		}
	}
	return nil
}

func (c *client) Trim(_ context.Context, topic string, partition int, before int64) error {
	return c.write(func() {
		if log := c.logs[topic][partition]; before > log.Start {
			log.Start, log.Records = before, log.Records[before-log.Start:]
			c.counts["trim"]++
		}
	})
}

func (c *client) Partitions(_ context.Context, topic string) (int, error) {
	return len(c.logs[topic]), nil
}

func (c *client) Committed(_ context.Context, _, topic string) (map[int]stream.Commit, error) {
	commits := map[int]stream.Commit{}
	for p, log := range c.logs[topic] {
		commits[p] = c.commits[log]
		if commits[p].Next > 0 {
			c.counts["commit read"]++
		}
	}
	if c.fault("failed read", 10) {
		return nil, errNetwork
	}
	return commits, nil
}

func (c *client) Bounds(_ context.Context, topic string, partition int) (start, end int64, err error) {
	if !c.pause() || c.fault("failed read", 2) {
		return 0, 0, errNetwork
	}
	return c.logs[topic][partition].Start, c.logs[topic][partition].end(), nil
}

func (c *client) Fetch(ctx context.Context, topic string, partition int, offset int64, _ time.Duration, b *stream.Batch) error {
	start, end, err := c.Bounds(ctx, topic, partition)
	if err != nil {
		return err
	} else if offset < start || offset > end {
		return stream.ErrOutOfRange
	}
	b.Next, b.End = min(end, offset+1+c.rand.Int64N(c.longestFetch)), end
	b.Records = c.logs[topic][partition].Records[offset-start : b.Next-start]
	return nil
}

type tail struct {
	*client
	topic     string
	partition int
}

func (t tail) Fetch(ctx context.Context, offset int64, wait time.Duration, b *stream.Batch) error {
	return t.client.Fetch(ctx, t.topic, t.partition, offset, wait, b)
}

func (tail) Close() {}
func (tail) Wake()  {}

func (c *client) Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*stream.Record) error) error {
	var b stream.Batch
	for next := max(from, c.logs[topic][partition].Start); next < to; next = b.Next {
		if err := c.Fetch(ctx, topic, partition, next, 0, &b); err != nil {
			return err
		}
		for i := 0; i < len(b.Records) && b.Records[i].Offset < to; i++ {
			if err := fn(&b.Records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *world) admin() *admin.Log {
	if w.fixedAdmin != nil {
		return w.fixedAdmin
	}
	log := admin.New(&client{world: w}, w.topics, hclog.NewNullLogger())
	w.must(log.Refresh(w.t.Context()))
	return log
}

// A node is a process and its disk.
type node struct {
	*world
	disk, backup *vfs.MemFS
	store        *store.Store
	cacheBytes   int
	desks        sync.Pool
	actors       []*actor
}

type actor struct {
	*worker
	resume func() (struct{}, bool)
	kill   func()
	asleep int // turns
	err    error
}

// sending reports whether some output has yet to arrive, or to be restated.
func (a *actor) sending() bool {
	return a.newTopics() != nil || slices.ContainsFunc(a.outbox.Topics.All(), func(topic string) bool { return a.outbox.Backlog(topic) > 0 })
}

func (w *world) addNode() *node {
	n := &node{world: w, disk: vfs.NewMem(), backup: vfs.NewMem()}
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) crash() {
	for _, a := range n.actors {
		a.kill()
	}
	if n.actors = nil; n.store != nil {
		n.must(n.store.Close())
		n.store = nil
	}
}

func (n *node) owner(kind *foldKind, partition int) *actor {
	for _, a := range n.actors {
		if a.kind.name == kind.name && a.partition == partition {
			return a
		}
	}
	return nil
}

// own starts a worker, whoever else has one for the partition.
func (n *node) own(kind *foldKind, partition int) {
	if n.owner(kind, partition) != nil {
		return
	}
	if n.store == nil {
		var err error
		n.store, err = store.Open(store.Options{Dir: "data/state", Owner: n.admin().Entries()[0].Token, FS: n.disk, LargeSave: 3000, Log: hclog.NewNullLogger()})
		n.must(err)
		n.cacheBytes = []int{2000, 1 << 20}[n.rand.IntN(2)]
	}
	c, quiet := &client{world: n.world}, hclog.NewNullLogger()
	a := &actor{worker: &worker{
		kind: kind, partition: partition, kafka: c, admin: cmp.Or(n.fixedAdmin, admin.New(c, n.topics, quiet)), log: quiet, metrics: n.metrics,
		store:    n.store.Partition(kind.name[0], changelog.Log{Kafka: c, Topic: kind.changelog, Partition: partition}),
		topicIDs: func() topicIDs { return n.ids },
		now:      func() time.Time { return n.now },
		input:    tail{c, kind.input, partition},
		start:    c.start,
		desks:    &n.desks,
		share: func() share {
			return share{memoryBytes: n.cacheBytes, work: 40 * recordWork}
		},
		commit: func(commit stream.Commit) {
			input := n.logs[kind.input][partition]
			n.durable[input] = max(n.durable[input], commit.Next)
			if !n.chance("lost commit", 20) {
				n.commits[input] = commit
			}
		},
	}}
	a.store.Limits = store.Limits{PartBytes: 400, RewriteAbove: 600, LargeValue: []int{400, 16 << 10}[n.rand.IntN(2)]}
	a.store.RowOf = kind.rowOf
	a.connectOutbox(n.topics)
	a.gauges = n.metrics.addGauges(a.worker)
	n.must(a.admin.Refresh(n.t.Context()))
	a.resume, a.kill = iter.Pull(func(yield func(struct{}) bool) {
		defer a.drop()
		for c.yield = yield; c.pause() && a.err == nil; {
			err := a.step(context.Background(), context.Background(), a.share())
			if errors.Is(err, changelog.ErrSuperseded) {
				n.counts["superseded"]++
			}
			if errors.As(classify(err), new(*backoff.PermanentError)) {
				a.err = err
			}
		}
	})
	n.actors = append(n.actors, a)
}

func (n *node) ownAll() {
	for _, kind := range foldKinds(n.topics) {
		for p := range n.logs[kind.input] {
			n.own(kind, p)
		}
	}
}

func (w *world) turn(a *actor) {
	if a.asleep > 0 {
		a.asleep--
		return
	}
	w.now = w.now.Add(time.Duration(w.rand.Int64N(w.longestTurn.Milliseconds())) * time.Millisecond)
	a.resume()
	if a.err != nil {
		w.t.Fatalf("a worker halted: %v", a.err)
	}
}

// settle runs a node with no faults until everything is folded and checkpointed.
func (w *world) settle(n *node) {
	w.faulty = false
	n.ownAll()
	busy := func(a *actor) bool {
		return a.fold == nil || a.schedule.unsaved.any() || a.writing != nil || a.sending() || a.position.next < w.logs[a.kind.input][a.partition].end() || a.position.Applied < len(a.admin.Entries())
	}
	for turns := 0; slices.ContainsFunc(n.actors, busy); turns++ {
		if turns > 20_000 {
			w.t.Fatal("the workers never settle")
		}
		a := n.actors[turns%len(n.actors)]
		a.asleep = 0
		w.turn(a)
	}
}
