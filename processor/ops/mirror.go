package ops

import (
	"context"
	"errors"
	"sync"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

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
	next  int64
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
	start, end, err := s.bounds(ctx, topic, 0)
	if err != nil {
		return err
	}
	recreated := end < m.next
	if m.table == nil || recreated {
		m.table = P(new(T))
		m.next = start
	}
	err = s.cluster.Read(ctx, topic, 0, m.next, end, func(record *stream.Record) error {
		err := m.table.Add(record)
		if errors.Is(err, codec.ErrNewer) {
			return err
		}
		if err != nil {
			s.log.Warn("skipping an unreadable record", "topic", topic, "offset", record.Offset, "error", err)
		}
		m.next = record.Offset + 1
		return nil
	})
	if err != nil {
		return err
	}
	m.next = end
	use(m.table.(P))
	return nil
}

func (s *Service) bounds(ctx context.Context, topic string, partition int) (start, end int64, err error) {
	err = s.cluster.Insist(ctx, "list offsets", func() (err error) {
		start, end, err = s.cluster.Bounds(ctx, topic, partition)
		return err
	})
	return start, end, err
}
