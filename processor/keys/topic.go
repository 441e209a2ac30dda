package keys

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// Remembered is how long a key is still listed once it has been revoked or has expired.
const Remembered = 30 * 24 * time.Hour

// topic is how far a ring has read the keys topic.
type topic struct {
	cluster *stream.Cluster
	log     hclog.Logger
	next    int64 // guarded by the ring's lock

	followed   atomic.Bool
	loaded     chan struct{} // closed once the topic has been read to its end
	markLoaded func()

	// syncing is held by one caller of Sync at a time, and guards syncedAt.
	syncing  chan struct{}
	syncedAt time.Time // when the latest that succeeded began
}

// Connect gives the ring a keys topic, to be read by Follow or Sync. Call it before the ring is shared.
func (r *Ring) Connect(cluster *stream.Cluster, log hclog.Logger) {
	loaded := make(chan struct{})
	r.made = newTable()
	r.topic = &topic{
		cluster:    cluster,
		log:        log,
		loaded:     loaded,
		markLoaded: sync.OnceFunc(func() { close(loaded) }),
		syncing:    make(chan struct{}, 1),
	}
}

// Loaded reports whether the topic has been read to its end once.
func (r *Ring) Loaded() bool {
	if r.topic == nil {
		return false
	}
	select {
	case <-r.topic.loaded:
		return true
	default:
		return false
	}
}

// AwaitLoaded returns ErrUnread unless the ring is Loaded before ctx ends.
func (r *Ring) AwaitLoaded(ctx context.Context) error {
	select {
	case <-r.topic.loaded:
	case <-ctx.Done():
	}
	if !r.Loaded() {
		return ErrUnread
	}
	return nil
}

// Follow keeps the ring current until ctx ends. While Kafka is down, the keys stay as they were.
func (r *Ring) Follow(ctx context.Context) {
	t := r.topic
	t.followed.Store(true)
	// It fails only when ctx ends.
	_ = t.cluster.Follow(ctx, t.cluster.Topics.Keys, 0, 0, func(batch *stream.Batch) error {
		if batch.Anew {
			r.startOver()
		}
		for i := range batch.Records {
			_ = r.take(&batch.Records[i])
		}
		if batch.Next >= batch.End {
			t.markLoaded()
		}
		return nil
	})
}

func (r *Ring) startOver() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for named := range r.open {
		if _, made := r.made.keys[named]; made {
			r.end(named)
		}
	}
	r.made = newTable()
	r.topic.next = 0
}

// take applies a record, unless Follow or Sync has already. It never fails.
func (r *Ring) take(record *stream.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record.Offset < r.topic.next {
		return nil
	}
	r.topic.next = record.Offset + 1
	ended, err := r.made.add(record)
	if err != nil {
		r.topic.log.Warn("a record of the keys topic cannot be read, so a key that it is about does not work here", "offset", record.Offset, "error", err)
	}
	r.end(ended)
	return nil
}

// Sync returns once the ring has all that the topic held when it was called. The callers that are
// waiting share one reading, so a flood of wrong secrets is no flood for Kafka.
func (r *Ring) Sync(ctx context.Context) error {
	t := r.topic
	calledAt := time.Now()
	if t.followed.Load() {
		if err := r.AwaitLoaded(ctx); err != nil {
			return err
		}
	}
	select {
	case t.syncing <- struct{}{}:
		defer func() { <-t.syncing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.syncedAt.After(calledAt) {
		return nil
	}
	beganAt := time.Now()
	r.mu.Lock()
	from := t.next
	r.mu.Unlock()
	if err := t.cluster.ReadToEnd(ctx, t.cluster.Topics.Keys, 0, from, r.take); err != nil {
		return err
	}
	t.syncedAt = beganAt
	t.markLoaded()
	return nil
}

// Prune deletes from the topic each key that ended more than Remembered before now.
func (r *Ring) Prune(ctx context.Context, now time.Time) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	longAgo := now.Add(-Remembered)
	past := func(t time.Time) bool { return !t.IsZero() && t.Before(longAgo) }
	var deletions []stream.Record
	for key := range r.All() {
		if past(key.Revoked.Time) || past(key.Expires) {
			deletions = append(deletions, key.deletion()...)
		}
	}
	return r.topic.cluster.Publish(ctx, r.topic.cluster.Topics.Keys, 0, deletions)
}
