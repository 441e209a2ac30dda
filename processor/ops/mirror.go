package ops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/state/codec"
)

// filledWait covers the moment between a worker's answer and its commit.
const filledWait = 2 * time.Second

// A table is what a mirror builds from the records of a topic. Records may repeat.
type table interface {
	Add(record *stream.Record) error
}

// A mirror is a table with all of a topic that has one partition. Each question first reads what
// is new, so a command reads the topic once and a server only ever reads its tail.
type mirror struct {
	// turn is held while the table is read or changed. Unlike a mutex, waiting for it ends with a context.
	turn  chan struct{}
	table table
	at    stream.Bookmark
}

// mirrors holds a mirror of each topic that has been asked about.
type mirrors struct {
	mu      sync.Mutex
	byTopic map[string]*mirror
}

func (ms *mirrors) of(topic string) *mirror {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byTopic == nil {
		ms.byTopic = map[string]*mirror{}
	}
	if ms.byTopic[topic] == nil {
		ms.byTopic[topic] = &mirror{turn: make(chan struct{}, 1)}
	}
	return ms.byTopic[topic]
}

// consult brings a topic's table up to date and passes it to use, which has it to itself. The zero
// T is an empty table, and each topic has one type of table.
func consult[T any, P interface {
	*T
	table
}](ctx context.Context, s *Service, topic string, use func(P)) error {
	m := s.mirrors.of(topic)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	from, end, anew, err := s.cluster.Resume(ctx, topic, 0, m.at)
	if err != nil {
		return err
	}
	if m.table == nil || anew {
		if err := s.awaitFilled(ctx, topic, from.Topic); err != nil {
			return err
		}
		m.table = P(new(T))
	}
	m.at = from
	add := func(record *stream.Record) error {
		err := m.table.Add(record)
		if err != nil && !errors.Is(err, codec.ErrNewer) {
			s.log.Warn("skipping an unreadable record", "topic", topic, "offset", record.Offset, "error", err)
			return nil
		}
		return err
	}
	sieve := escrow.Sieve{Keep: add}
	if topic == s.cluster.Topics.Balances {
		add = sieve.Add
	}
	next := from.Next
	readErr := s.cluster.Read(ctx, topic, 0, next, end, func(record *stream.Record) error {
		err := add(record)
		if err == nil {
			next = record.Offset + 1
		}
		return err
	})
	if err := sieve.Flush(); err != nil {
		return err
	}
	if readErr != nil {
		m.at.Next = next // so that a topic too long for one request is read over several
		return readErr
	}
	m.at.Next = end
	use(m.table.(P))
	return nil
}

// awaitFilled refuses a topic that was deleted and has not been filled again. Its sums would be too low.
func (s *Service) awaitFilled(ctx context.Context, topic string, id stream.TopicID) error {
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxElapsedTime(filledWait))
	return backoff.Retry(func() error {
		unfilled, err := topics.Unfilled(ctx, s.cluster, topic, id)
		if unfilled {
			return refuse(ErrUnanswered, "a topic with these figures was deleted, and no processor has filled it again yet")
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(pauses, ctx))
}
