package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/state/store"
)

// grace is how long a worker that has to stop may take to publish and checkpoint.
const grace = 5 * time.Second

// An owner runs a worker for each partition of one fold that the group assigns to this process.
type owner struct {
	*Processor
	kind     *foldKind
	store    *store.Store
	kafka    *pooledControl
	desks    sync.Pool
	queue    catchUpQueue
	poller   *stream.Poller
	fail     context.CancelCauseFunc
	workers  sync.WaitGroup
	assigned atomic.Int64  // partitions
	nudge    chan struct{} // there are offsets to commit
	joined   chan struct{} // closed at the first assignment

	mu         sync.Mutex
	member     *stream.Member
	standingBy bool // the group is in the hands of another release
	running    map[int]*ownedWorker
	done       map[int]chan struct{} // of each partition's latest worker
	offsets    map[int]stream.Commit // to commit, for each partition that is restored
}

// An ownedWorker is a worker, and for how long its partition is this process's.
type ownedWorker struct {
	*worker
	owned context.Context
	stop  context.CancelFunc
}

func newOwner(p *Processor, kind *foldKind, local *store.Store, fail context.CancelCauseFunc) *owner {
	return &owner{
		Processor: p,
		kind:      kind,
		kafka:     &pooledControl{Cluster: p.cluster},
		store:     local,
		fail:      fail,
		queue:     catchUpQueue{running: make(chan struct{}, p.resources.cores)},
		nudge:     make(chan struct{}, 1),
		joined:    make(chan struct{}),
		running:   map[int]*ownedWorker{},
		done:      map[int]chan struct{}{},
		offsets:   map[int]stream.Commit{},
	}
}

// run returns when ctx has ended and every worker has stopped. It reports failures through fail.
func (o *owner) run(ctx context.Context) {
	o.poller = o.cluster.NewPoller(ctx, o.kind.input)
	defer o.poller.Wait()
	// The group is left last, so that the next owners find the final checkpoints.
	membership, leave := context.WithCancel(context.WithoutCancel(ctx))
	var joined sync.WaitGroup
	joined.Go(func() {
		as := stream.Release{Name: compatibility(), StandingBy: o.standBy}
		err := o.cluster.JoinAs(membership, o.kind.group, o.kind.input, as, func(m *stream.Member, partitions []int) {
			o.assign(ctx, m, partitions)
		})
		if err != nil {
			o.fail(err)
		}
	})
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-o.nudge:
			// This ends at the next generation at the latest, whose member commits them all again.
			_ = backoff.Retry(o.commit, backoff.WithContext(backoff.NewConstantBackOff(time.Second), ctx))
		}
	}
	o.mu.Lock()
	clear(o.running) // assign sees that ctx has ended, and starts no more
	o.mu.Unlock()
	o.workers.Wait()
	_ = o.commit() // without it the next owners only repeat some commands
	leave()
	joined.Wait()
}

func (o *owner) standBy() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.standingBy {
		o.log.Info("standing by until every processor of the other release has stopped", "fold", o.kind.name)
	}
	o.standingBy = true
}

func (o *owner) commit() error {
	o.mu.Lock()
	member, offsets := o.member, maps.Clone(o.offsets)
	o.mu.Unlock()
	if member == nil {
		return nil
	}
	return member.Commit(offsets)
}

func (o *owner) wantCommit() {
	select {
	case o.nudge <- struct{}{}:
	default:
	}
}

// assign leaves the workers of the partitions that stay running, with their caches.
func (o *owner) assign(ctx context.Context, member *stream.Member, partitions []int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if o.member == nil || !slices.Equal(partitions, slices.Sorted(maps.Keys(o.running))) {
		o.log.Info("assigned", "fold", o.kind.name, "partitions", partitions)
	}
	if o.member == nil {
		close(o.joined)
	}
	o.member = member
	o.assigned.Store(int64(len(partitions)))
	o.standingBy = false
	for p, w := range o.running {
		if !slices.Contains(partitions, p) {
			w.stop()
			delete(o.running, p)
			delete(o.offsets, p)
		}
	}
	for _, p := range partitions {
		if o.running[p] != nil {
			continue
		}
		owned, stop := context.WithCancel(ctx)
		previous, done := o.done[p], make(chan struct{})
		w := o.newWorker(p)
		o.running[p] = &ownedWorker{worker: w, owned: owned, stop: stop}
		o.done[p] = done
		o.workers.Go(func() {
			defer close(done)
			if previous != nil {
				<-previous
			}
			select {
			case <-o.tookOver:
			case <-owned.Done():
				return
			}
			if err := o.work(owned, w); err != nil {
				o.fail(err)
			}
		})
	}
	o.metrics.partitions.WithLabelValues(o.kind.name).Set(float64(len(partitions)))
	o.wantCommit()
}

func (o *owner) newWorker(p int) *worker {
	partition := o.store.Partition(o.kind.name[0], changelog.Log{Kafka: o.cluster, Topic: o.kind.changelog, Partition: p})
	partition.RowOf = o.kind.rowOf
	w := &worker{
		kind:      o.kind,
		partition: p,
		kafka:     o.kafka,
		input:     o.poller.Tail(p),
		admin:     o.admin,
		store:     partition,
		log:       o.log.With("fold", o.kind.name, "partition", p),
		metrics:   o.metrics,
		desks:     &o.desks,
		topicIDs:  o.topics.ids,
		now:       time.Now,
		start:     inGoroutine,
		share:     func() share { return o.resources.shareOf(o.kind.number, int(o.assigned.Load())) },
		commit: func(commit stream.Commit) {
			o.mu.Lock()
			defer o.mu.Unlock()
			if o.member != nil && slices.Contains(o.member.Partitions(), p) {
				o.offsets[p] = commit
			}
			o.wantCommit()
		},
	}
	w.connectOutbox(o.cluster.Topics)
	return w
}

// workerOf returns the worker of a partition, or nil.
func (o *owner) workerOf(partition int) *ownedWorker {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.running[partition]
}

// work steps a worker until owned ends, or it meets an error that retrying cannot mend.
func (o *owner) work(owned context.Context, w *worker) error {
	w.gauges = o.metrics.addGauges(w)
	defer o.metrics.deleteGauges(w)
	ctx, cancel := context.WithCancel(context.WithoutCancel(owned))
	defer cancel()
	defer context.AfterFunc(owned, func() { time.AfterFunc(grace, cancel) })()

	var err error
	if w.partition >= o.known[o.kind.input] {
		err = topics.Ensure(owned, o.cluster, topics.Layout{}) // it names a changed partition count
	}
	// Two owners would spoil each other's checkpoints for ever, so one that has met another goes on
	// only once the group has confirmed it.
	metAnother := false
	catchingUp := false
	held := 0
	gauge := o.metrics.cached.WithLabelValues(o.kind.name)
	hold := func(bytes int) {
		o.resources.used[o.kind.number].Add(int64(bytes - held))
		gauge.Add(float64(bytes - held))
		held = bytes
	}
	defer hold(0)
	stepWithin := func(limits share) error {
		defer func() { hold(w.store.Size().Total) }()
		return w.step(ctx, owned, limits)
	}
	step := func() (err error) {
		if metAnother {
			if err := o.confirm(owned, w.partition); err != nil {
				return err
			}
		}
		catchingUp = w.needsQueue(catchingUp)
		if catchingUp {
			err = o.queue.catchUp(ctx, owned, w, stepWithin)
		} else {
			err = stepWithin(w.share())
		}
		metAnother = errors.Is(err, changelog.ErrSuperseded)
		return classify(err)
	}
	for err == nil && owned.Err() == nil {
		err = stream.Retry(owned, w.log, "fold", step)
	}
	if owned.Err() == nil {
		w.drop()
		return err
	}
	if err := w.finish(ctx); errors.Is(err, store.ErrDisk) {
		w.log.Error("cannot save the local store", "error", err)
	} else if err != nil {
		w.log.Debug("no last checkpoint; the next owner folds a little again", "error", err)
	}
	return nil
}

func (o *owner) confirm(ctx context.Context, partition int) error {
	o.mu.Lock()
	member := o.member
	o.mu.Unlock()
	if !slices.Contains(member.Partitions(), partition) {
		return changelog.ErrSuperseded
	}
	return member.Confirm(ctx)
}

// classify tells stream.Retry which of a worker's errors are worth another try.
func classify(err error) error {
	for _, fatal := range []error{ErrLoss, admin.ErrBroken, codec.ErrNewer, codec.ErrDamaged, store.ErrDisk, store.ErrCorrupt} {
		if errors.Is(err, fatal) {
			return backoff.Permanent(err)
		}
	}
	if errors.Is(err, stream.ErrOutOfRange) {
		return errors.New(err.Error()) // the next step finds out why
	}
	return err
}

// ready reports whether the owner stands by, or is in its group and has restored all its partitions.
func (o *owner) ready() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.standingBy || o.member != nil && o.hasTakenOver() && len(o.offsets) == len(o.running)
}
