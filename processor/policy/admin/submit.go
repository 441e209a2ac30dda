package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// ErrNotUpgraded refuses an entry that the installation's processors might not understand.
var ErrNotUpgraded = errors.New("this installation still runs an earlier release. Upgrade its processors first, or use that release's doomstop")

// Submit records an entry and writes its marker to every input partition, so that it applies to all
// that is published afterwards. If it is cut short, the processors write the missing markers.
func (l *Log) Submit(ctx context.Context, e Entry) error {
	_, err := l.Record(ctx, e)
	return err
}

// Record is Submit that returns the entry as it is in the log. For a repeat, that is the first one.
func (l *Log) Record(ctx context.Context, e Entry) (*Entry, error) {
	if l.Latest() == nil {
		return nil, ErrEmpty
	}
	// An operator can still stop and resume sessions, and grant credit, in the middle of an upgrade.
	newToThem := e.since() > l.currentFormat() || e.ChangesPolicy()
	if newToThem && e.Kind != Upgrade && !l.Upgraded() {
		return nil, ErrNotUpgraded
	}
	recorded, err := l.append(ctx, e)
	if err != nil {
		return nil, err
	}
	return recorded, l.Mark(ctx, recorded)
}

// Mark writes an entry's marker to every input partition. A second marker changes nothing.
func (l *Log) Mark(ctx context.Context, recorded *Entry) error {
	for _, topic := range []string{l.topics.Events, l.topics.Totals} {
		if err := l.mark(ctx, topic, recorded); err != nil {
			return fmt.Errorf("it is recorded, and takes effect when a processor finds it; do not repeat it: %w", err)
		}
	}
	return nil
}

func (l *Log) mark(ctx context.Context, topic string, e *Entry) error {
	partitions, err := l.kafka.Partitions(ctx, topic)
	if err != nil {
		return err
	}
	for p := range partitions {
		if err := l.kafka.Publish(ctx, topic, p, []stream.Record{e.Marker()}); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) currentFormat() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.format, Version)
}

// append returns the entry as the log has read it back. Of two installs, that is the first.
func (l *Log) append(ctx context.Context, e Entry) (*Entry, error) {
	if err := l.publish(ctx, &e); err != nil {
		return nil, err
	}
	if err := l.Sync(ctx); err != nil {
		return nil, err
	}
	if e.Kind == Install && l.Latest() != nil {
		return l.Installation(), nil
	}
	recorded, err := l.withToken(e.Token)
	switch {
	case recorded != nil || err != nil:
		return recorded, err
	case e.Replaces != "":
		return nil, ErrOvertaken
	}
	return nil, ErrEmpty
}

// publish refuses an entry that could not be read back, since that would halt every processor.
func (l *Log) publish(ctx context.Context, e *Entry) error {
	e.Version = l.currentFormat()
	if e.Kind == Upgrade {
		e.Version = Version
	}
	e.WrittenBy = events.Release()
	e.Token = rand.Text()
	if e.Once.Key != "" {
		e.Token = l.token(e.Once)
	}
	if err := e.check(); err != nil {
		return err
	}
	if latest := l.Latest(); latest != nil && e.Kind != Install {
		if err := e.resolve(latest.Policy, "the policy"); err != nil {
			return err
		}
	}
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return l.kafka.Publish(ctx, l.topics.Admin, 0, []stream.Record{{Value: value}})
}
