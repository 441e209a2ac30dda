package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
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
	entries []*Entry // only ever appended to
	tokens  map[string]bool
	next    int64
}

// New returns a Log that has read nothing yet.
func New(kafka Kafka, topics stream.Topics, log hclog.Logger) *Log {
	return &Log{kafka: kafka, topics: topics, log: log, tokens: map[string]bool{}}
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
	return l.kafka.Read(ctx, l.topics.Admin, 0, next, end, l.add)
}

// Recreated is the error for state that was folded under another admin topic.
func Recreated(topics stream.Topics) error {
	return fmt.Errorf("%w: %s was recreated, so the recorded policies are gone. Run `doomstop policy apply FILE`, then `doomstop topics accept --why REASON`, and start again",
		ErrBroken, topics.Admin)
}

func (l *Log) add(record *stream.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record.Offset < l.next {
		return nil
	}
	e, err := decodeEntry(record)
	if err == nil && (e.Kind == Install || e.Kind == Apply) {
		e.Policy, err = policy.Parse(fmt.Sprintf("%s@%d", l.topics.Admin, e.Offset), e.Text)
	}
	switch {
	case errors.Is(err, codec.ErrNewer):
		return err
	case err != nil:
		l.log.Warn("ignoring a record of the admin topic", "offset", record.Offset, "error", err)
	case l.tokens[e.Token] || (e.Kind == Install) != (len(l.entries) == 0):
		// A redelivery, or the loser of two processors that started at once.
	default:
		if e.Policy == nil {
			e.Policy = l.entries[len(l.entries)-1].Policy
		}
		l.entries, l.tokens[e.Token] = append(l.entries, e), true
	}
	l.next = record.Offset + 1
	return nil
}

// Resolve returns how many entries a marker puts into effect, or 0 if it names none.
func (l *Log) Resolve(ctx context.Context, marker *stream.Record) (int, error) {
	offset, token, ok := parseMarker(marker)
	if !ok {
		return 0, nil
	}
	if latest := l.Latest(); latest == nil || latest.Offset < offset {
		// A marker is written only after its entry, so whether this finds it does not depend on when.
		if err := l.Refresh(ctx); err != nil {
			return 0, err
		}
	}
	entries := l.Entries()
	i, found := slices.BinarySearchFunc(entries, offset, func(e *Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	if !found || entries[i].Token != token {
		return 0, nil
	}
	return i + 1, nil
}

// Install records the first policy, unless there is one.
func (l *Log) Install(ctx context.Context, first *policy.Policy, by, why string) (err error) {
	if err := l.Sync(ctx); err != nil || l.Latest() != nil {
		return err
	}
	e := Entry{Kind: Install, Text: first.Text, By: by, Why: why}
	err = stream.Retry(ctx, l.log, "find the start of the input", func() error {
		if e.Events, err = l.starts(ctx, l.topics.Events); err == nil {
			e.Totals, err = l.starts(ctx, l.topics.Totals)
		}
		return err
	})
	if err == nil {
		_, err = l.append(ctx, e)
	}
	return err
}

func (l *Log) starts(ctx context.Context, topic string) ([]int64, error) {
	n, err := l.kafka.Partitions(ctx, topic)
	starts := make([]int64, n)
	for p := 0; p < n && err == nil; p++ {
		starts[p], _, err = l.kafka.Bounds(ctx, topic, p)
	}
	return starts, err
}

// Apply puts a policy in force, and reports whether it differs from the one that was.
func (l *Log) Apply(ctx context.Context, p *policy.Policy, by, why string) (changed bool, err error) {
	if err := l.Sync(ctx); err != nil {
		return false, err
	}
	first := l.Latest() == nil
	if err := l.Install(ctx, p, by, why); err != nil || l.Latest().Policy.Digest == p.Digest {
		return first, err
	}
	return true, l.Submit(ctx, Entry{Kind: Apply, Text: p.Text, By: by, Why: why})
}

// Submit records an entry and writes its marker to every input partition, so that it applies to all that
// is published afterwards. If it is cut short, the processors write the missing markers.
func (l *Log) Submit(ctx context.Context, e Entry) error {
	recorded, err := l.append(ctx, e)
	if err != nil {
		return err
	}
	for _, topic := range []string{l.topics.Events, l.topics.Totals} {
		n, err := l.kafka.Partitions(ctx, topic)
		for p := 0; p < n && err == nil; p++ {
			err = l.kafka.Publish(ctx, topic, p, []stream.Record{recorded.Marker()})
		}
		if err != nil {
			return fmt.Errorf("it is recorded, and takes effect when a processor finds it; do not repeat it: %w", err)
		}
	}
	return nil
}

func (l *Log) append(ctx context.Context, e Entry) (*Entry, error) {
	e.Version, e.Token = version, rand.Text()
	if err := e.check(); err != nil {
		return nil, err
	}
	value, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	if err := l.kafka.Publish(ctx, l.topics.Admin, 0, []stream.Record{{Value: value}}); err != nil {
		return nil, err
	}
	if err := l.Sync(ctx); err != nil {
		return nil, err
	}
	for _, recorded := range slices.Backward(l.Entries()) {
		if recorded.Token == e.Token || recorded.Kind == Install && e.Kind == Install {
			return recorded, nil
		}
	}
	return nil, ErrEmpty
}

// Sync is Refresh with retries.
func (l *Log) Sync(ctx context.Context) (err error) {
	retried := stream.Retry(ctx, l.log, "read the admin topic", func() error {
		if err = l.Refresh(ctx); errors.Is(err, ErrBroken) || errors.Is(err, codec.ErrNewer) {
			return nil
		}
		return err
	})
	return cmp.Or(retried, err)
}
