package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/state/codec"
)

// grace is how long a worker that has to stop may take to publish and checkpoint.
const grace = 5 * time.Second

// An owner runs a worker for each partition of one fold that the group assigns to this process.
type owner struct {
	*Processor
	kind    *foldKind
	store   *state.Store
	poller  *stream.Poller
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
	nudge   chan struct{} // there are offsets to commit
	joined  chan struct{} // closed at the first assignment

	mu         sync.Mutex
	member     *stream.Member
	standingBy bool // the group is in the hands of another edition
	running    map[int]context.CancelFunc
	done       map[int]chan struct{} // of each partition's latest worker
	offsets    map[int]int64         // to commit, for each partition that is restored
}

func newOwner(p *Processor, kind *foldKind, store *state.Store, fail context.CancelCauseFunc) *owner {
	return &owner{
		Processor: p,
		kind:      kind,
		store:     store,
		fail:      fail,
		nudge:     make(chan struct{}, 1),
		joined:    make(chan struct{}),
		running:   map[int]context.CancelFunc{},
		done:      map[int]chan struct{}{},
		offsets:   map[int]int64{},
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
		as := stream.Edition{Name: edition(), StandingBy: o.standBy}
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
	_ = o.commit() // only Settle and tools that show lag read the offsets; the checkpoints are the truth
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
	o.standingBy = false
	for p, stop := range o.running {
		if !slices.Contains(partitions, p) {
			stop()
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
		o.running[p], o.done[p] = stop, done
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
			if err := o.work(owned, o.newWorker(p)); err != nil {
				o.fail(err)
			}
		})
	}
	o.metrics.partitions.WithLabelValues(o.kind.name).Set(float64(len(partitions)))
	o.wantCommit()
}

func (o *owner) newWorker(p int) *worker {
	return &worker{
		kind: o.kind, partition: p, kafka: o.cluster, admin: o.admin, metrics: o.metrics, now: time.Now,
		turns:  o.turns,
		lender: o.lender,
		store:  o.store.Partition(o.kind.name[0], state.Changelog{Log: o.cluster, Topic: o.kind.changelog, Partition: p}),
		log:    o.log.With("fold", o.kind.name, "partition", p),
		outbox: sinks.Outbox{Topics: o.cluster.Topics},
		input:  o.poller.Tail(p),
		start:  inGoroutine,
		share: func() share {
			o.mu.Lock()
			defer o.mu.Unlock()
			return o.memory.shareOf(o.kind.number, len(o.running))
		},
		commit: func(next int64) {
			o.mu.Lock()
			defer o.mu.Unlock()
			if o.member != nil && slices.Contains(o.member.Partitions(), p) {
				o.offsets[p] = next
			}
			o.wantCommit()
		},
	}
}

// work steps a worker until owned ends, or it meets an error that retrying cannot mend.
func (o *owner) work(owned context.Context, w *worker) error {
	defer o.metrics.lags.DeleteLabelValues(o.kind.name, strconv.Itoa(w.partition))
	ctx, cancel := context.WithCancel(context.WithoutCancel(owned))
	defer cancel()
	defer context.AfterFunc(owned, func() { time.AfterFunc(grace, cancel) })()

	var err error
	if w.partition >= o.known[o.kind.input] {
		err = topics.Ensure(owned, o.cluster, topics.Layout{}) // it names a changed partition count
	}
	// Two owners would spoil each other's checkpoints for ever, so one that has met another goes on
	// only once the group has confirmed it.
	doubted := false
	var held holding
	gauge := o.metrics.cached.WithLabelValues(o.kind.name)
	hold := func(now holding) {
		o.memory.change(o.kind.number, held, now)
		gauge.Add(float64(now.bytes - held.bytes))
		held = now
	}
	defer hold(holding{})
	step := func() error {
		if doubted {
			if err := o.confirm(owned, w.partition); err != nil {
				return err
			}
		}
		err := w.step(ctx, owned)
		hold(w.holding())
		doubted = errors.Is(err, state.ErrSuperseded)
		return classify(err)
	}
	for err == nil && owned.Err() == nil {
		err = stream.Retry(owned, w.log, "fold", step)
	}
	if owned.Err() == nil {
		w.drop()
		return err
	}
	if err := w.finish(ctx); errors.Is(err, state.ErrDisk) {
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
		return state.ErrSuperseded
	}
	return member.Confirm(ctx)
}

// classify tells stream.Retry which of a worker's errors are worth another try.
func classify(err error) error {
	for _, fatal := range []error{ErrLoss, admin.ErrBroken, codec.ErrNewer, codec.ErrDamaged, state.ErrDisk, state.ErrCorrupt} {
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
