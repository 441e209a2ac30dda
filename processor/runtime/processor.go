// Package runtime owns the partition runtime, which runs both folds on Kafka: membership,
// fetching, publishing, checkpoints, restore and answers. The folds themselves are in session and fleet.
//
// The folds are deterministic, so two owners of one partition publish the same records, and the
// changelog takes the checkpoints of only one at a time. Nothing here needs a lock or a lease.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/state/store"
)

// DefaultCacheBytes is the memory for state. The folds have four fifths of it, Pebble's cache a
// sixteenth, and the rest is for fetches.
const DefaultCacheBytes = 320 << 20

// Config is what a Processor needs.
type Config struct {
	Cluster *stream.Cluster
	Layout  topics.Layout
	DataDir string
	FS      vfs.FS // nil is the real disk
	// Policy is applied at the start if it differs from what was last applied that way. If it is
	// nil the one in force stays, and a new installation gets Initial, or else the default.
	Policy, Initial *policy.Policy
	By              string // who is recorded as having applied it
	CacheBytes      int
	Log             hclog.Logger
	Registry        prometheus.Registerer
	// Answer makes one partition's answer to the body of a question, from the rows of its sessions.
	Answer func(question []byte, rows Rows) ([]byte, error)
	// Abort ends the process after a failure of the disk, from which Pebble does not return.
	Abort func(error)
}

// foldKind is what differs between the two folds.
type foldKind struct {
	name                    string // its first letter begins its keys in the store
	number                  int
	input, changelog, group string
	starts                  func(install *admin.Entry) []int64
	open                    func(context.Context, *worker) (fold, error)
	rowOf                   func(key, value []byte) ([]byte, error)
	// fills names the topics that its state can rebuild, and tracks all those whose loss it notices.
	fills, tracks []string
}

func foldKinds(t stream.Topics) []*foldKind {
	var dispensable []string
	for _, loss := range topics.Losses(t) {
		dispensable = append(dispensable, loss.Topic)
	}
	return []*foldKind{
		{
			name: "session", number: 0, open: openSessionFold, rowOf: sessionRow,
			input: t.Events, changelog: t.SessionChangelog, group: t.SessionGroup,
			starts: func(e *admin.Entry) []int64 { return e.Events },
			fills:  []string{t.Totals}, tracks: []string{t.Totals},
		},
		{
			name: "fleet", number: 1, open: openFleetFold,
			input: t.Totals, changelog: t.FleetChangelog, group: t.FleetGroup,
			starts: func(e *admin.Entry) []int64 { return e.Totals },
			fills:  []string{t.Totals, t.Control, t.Stops, t.Balances, t.Spend, t.Alerts}, tracks: dispensable,
		},
	}
}

// Processor is one member of the groups that share the two folds.
type Processor struct {
	config      Config
	cluster     *stream.Cluster
	log         hclog.Logger
	admin       *admin.Log
	resources   *resources
	metrics     *metrics
	topics      *topicWatch
	known       map[string]int // each input's partition count at the start
	owners      atomic.Pointer[[]*owner]
	tookOver    chan struct{} // closed once this release is recorded
	unreachable atomic.Bool
}

// New creates and checks the topics, and records the policy.
func New(ctx context.Context, config Config) (*Processor, error) {
	c := config.Cluster
	if config.CacheBytes == 0 {
		config.CacheBytes = DefaultCacheBytes
	}
	p := &Processor{
		config:    config,
		cluster:   c,
		log:       config.Log,
		admin:     admin.New(c, c.Topics, config.Log),
		metrics:   newMetrics(config.Registry),
		topics:    newTopicWatch(c, config.Log),
		known:     map[string]int{},
		resources: &resources{memoryBytes: config.CacheBytes / 5 * 4, cores: runtime.GOMAXPROCS(0)},
		tookOver:  make(chan struct{}),
	}
	if err := topics.Ensure(ctx, c, config.Layout); err != nil {
		return nil, err
	}
	for _, kind := range foldKinds(c.Topics) {
		partitions, err := c.Partitions(ctx, kind.changelog)
		if err != nil {
			return nil, err
		}
		p.known[kind.input] = partitions
	}
	if err := p.prepare(ctx); err != nil {
		return nil, err
	}
	if err := c.Insist(ctx, "look the topics up", func() error { return p.topics.look(ctx) }); err != nil {
		return nil, err
	}
	if config.Registry != nil {
		config.Registry.MustRegister(newHealthMetrics(p))
	}
	return p, nil
}

// Admin returns the log of policies and operator actions, which Run keeps current.
func (p *Processor) Admin() *admin.Log { return p.admin }

// Ready returns nil once the processor has joined its groups and restored its partitions, for as
// long as Kafka answers and no partition is stuck. One that stands by for an upgrade is ready too, so
// that a rolling upgrade goes on to the next. Its error names no broker, so anyone may see it.
func (p *Processor) Ready() error {
	if p.unreachable.Load() {
		return stream.ErrUnreachable
	}
	if owners := p.owners.Load(); owners == nil || !(*owners)[0].ready() || !(*owners)[1].ready() {
		return errors.New("joining the group, or restoring partitions")
	}
	for _, w := range p.allWorkers() {
		if !w.health.moving(time.Now()) {
			return fmt.Errorf("partition %d of the %s fold is not being answered", w.partition, w.kind.name)
		}
	}
	return nil
}

// Run folds until ctx ends, and then checkpoints and leaves its groups.
func (p *Processor) Run(ctx context.Context) error {
	local, err := store.Open(store.Options{
		Dir: filepath.Join(p.config.DataDir, "state"), Owner: p.admin.Installation().Token, FS: p.config.FS, Log: p.log.Named("store"), Abort: p.config.Abort,
		CacheBytes: p.config.CacheBytes / 16,
	})
	if err != nil {
		return err
	}
	err = p.runOn(ctx, local)
	if errors.Is(err, store.ErrCorrupt) {
		err = local.SetAside(err)
		if err == nil {
			err = p.runOn(ctx, local)
		}
	}
	return errors.Join(err, local.Close())
}

func (p *Processor) runOn(parent context.Context, local *store.Store) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	var owners []*owner
	var running sync.WaitGroup
	for _, kind := range foldKinds(p.cluster.Topics) {
		o := newOwner(p, kind, local, fail)
		owners = append(owners, o)
		running.Go(func() { o.run(ctx) })
	}
	running.Go(func() {
		if err := p.takeOverOnceJoined(ctx, owners); err != nil {
			fail(err)
		}
	})
	running.Go(func() { p.answerQuestions(ctx, owners) })
	running.Go(func() { p.topics.run(ctx, p.wakeWorkers) })
	p.owners.Store(&owners)
	p.followAdmin(ctx, fail)
	p.owners.Store(nil)
	running.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func (p *Processor) wakeWorkers() {
	for _, w := range p.allWorkers() {
		w.input.Wake()
	}
}

// followAdmin finds the entries that no marker leads to, so that the workers can write one.
func (p *Processor) followAdmin(ctx context.Context, fail context.CancelCauseFunc) {
	ticker := time.NewTicker(idleWait)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := p.admin.Refresh(ctx)
		p.unreachable.Store(errors.Is(err, stream.ErrUnreachable))
		if errors.Is(err, admin.ErrBroken) {
			fail(err)
		}
	}
}
