package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
)

// ErrEmpty means that nothing has been installed under this topic prefix.
var ErrEmpty = errors.New("no policy is recorded yet; start `doomstop run`, or use `doomstop policy apply`")

// ErrBroken marks an admin topic that cannot be used. Retrying does not help.
var ErrBroken = errors.New("the admin topic cannot be used")

// Kafka is the part of a cluster that the log needs.
type Kafka interface {
	Partitions(ctx context.Context, topic string) (int, error)
	Bounds(ctx context.Context, topic string, partition int) (start, end int64, err error)
	Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*stream.Record) error) error
	Publish(ctx context.Context, topic string, partition int, records []stream.Record) error
}

// Log is a copy of the admin topic. It is safe for concurrent use.
type Log struct {
	kafka  Kafka
	topics stream.Topics
	log    hclog.Logger

	mu      sync.Mutex
	entries []*Entry          // only ever appended to
	byKey   map[string]*Entry // by keyOf its token
	next    int64
	// format is the version that the installation's processors read.
	format int
	// unreadable is the record at which reading has halted, and behind holds those after it.
	unreadable *unreadable
	behind     []stream.Record
}

// New returns a Log that has read nothing yet.
func New(kafka Kafka, topics stream.Topics, log hclog.Logger) *Log {
	return &Log{kafka: kafka, topics: topics, log: log, byKey: map[string]*Entry{}}
}

// Load reads a cluster's log, which must not be empty.
func Load(ctx context.Context, cluster *stream.Cluster, log hclog.Logger) (*Log, error) {
	if _, err := cluster.Partitions(ctx, cluster.Topics.Admin); err != nil {
		return nil, err
	}
	l := New(cluster, cluster.Topics, log)
	if err := l.Refresh(ctx); err != nil {
		return nil, err
	}
	if len(l.Entries()) == 0 {
		return nil, ErrEmpty
	}
	return l, nil
}

// Entries returns the entries read so far. The first is the install.
func (l *Log) Entries() []*Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries
}

// Installation returns the first entry. The log must not be empty.
func (l *Log) Installation() *Entry { return l.Entries()[0] }

// Upgraded reports whether this release has taken over the installation. Until then its processors
// may be of an earlier one, and nothing may be written that they cannot read.
func (l *Log) Upgraded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.format == Version && l.entries[len(l.entries)-1].Policy.Basis.Rules == policy.RulesVersion
}

// Latest returns the last entry read so far, or nil.
func (l *Log) Latest() *Entry {
	if entries := l.Entries(); len(entries) > 0 {
		return entries[len(entries)-1]
	}
	return nil
}

// Refresh reads to the end of the topic.
func (l *Log) Refresh(ctx context.Context) error {
	l.mu.Lock()
	next := l.next
	l.mu.Unlock()
	start, end, err := l.kafka.Bounds(ctx, l.topics.Admin, 0)
	switch {
	case err != nil:
		return err
	case start > 0:
		return fmt.Errorf("%w: %s has lost its first records. Delete the topic, then run `doomstop policy apply FILE` and `doomstop topics accept --why REASON`", ErrBroken, l.topics.Admin)
	case end < next:
		return Recreated(l.topics)
	}
	if err := l.kafka.Read(ctx, l.topics.Admin, 0, next, end, l.receive); err != nil {
		return err
	}
	return l.halted()
}

// Recreated is the error for state that was folded under another admin topic.
func Recreated(topics stream.Topics) error {
	return fmt.Errorf("%w: %s was recreated, so the recorded policies are gone. Run `doomstop policy apply FILE`, then `doomstop topics accept --why REASON`, and start again",
		ErrBroken, topics.Admin)
}

func (l *Log) receive(record *stream.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record.Offset >= l.next {
		l.next = record.Offset + 1
		l.add(record)
	}
	return nil
}

// add needs the lock.
func (l *Log) add(record *stream.Record) {
	if l.unreadable != nil {
		l.holdBack(record)
		return
	}
	e, err := decodeEntry(record)
	if err == nil && (l.byKey[keyOf(e.Token)] != nil || (e.Kind == Install) != (len(l.entries) == 0)) {
		return // a repeat, or the loser of two processors that started at once
	}
	if err == nil {
		var before *policy.Policy
		if len(l.entries) > 0 {
			before = l.entries[len(l.entries)-1].Policy
			e.Paused = e.pausedAfter(l.entries[len(l.entries)-1].Paused)
		}
		if e.Replaces != "" && before != nil && e.Replaces != before.Digest {
			return // it would undo a change that its author never saw
		}
		err = e.resolve(before, "its policy")
	}
	if err != nil {
		l.unreadable = &unreadable{offset: record.Offset, writtenBy: e.WrittenBy, cause: err}
		return
	}
	if e.Kind == Install || e.Kind == Upgrade {
		l.format = e.Version
	}
	l.entries = append(l.entries, e)
	l.byKey[keyOf(e.Token)] = e
}

// Sync is Refresh with retries.
func (l *Log) Sync(ctx context.Context) error {
	return stream.Retry(ctx, l.log, "read the admin topic", func() error {
		err := l.Refresh(ctx)
		if errors.Is(err, ErrBroken) {
			return backoff.Permanent(err)
		}
		return err
	})
}
