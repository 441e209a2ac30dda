package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// unreadable is a record of the admin topic that this release cannot understand. To pass over it
// would be to fold under another policy than those that can, so nothing after it takes effect.
type unreadable struct {
	offset    int64
	writtenBy string
	cause     error
}

// halted returns why the log cannot be read to its end, or nil.
func (l *Log) halted() error {
	l.mu.Lock()
	u := l.unreadable
	l.mu.Unlock()
	if u == nil {
		return nil
	}
	remedy := "Run the release that wrote it, or a later one"
	if u.writtenBy != "" {
		remedy = fmt.Sprintf("It was written by doomstop %.64s and this is %s: upgrade to that release, or a later one", u.writtenBy, events.Release())
	}
	if !errors.Is(u.cause, codec.ErrNewer) {
		remedy += ". If no release wrote it, `doomstop topics accept --why REASON` passes over it"
	}
	return fmt.Errorf("%w: the entry at offset %d of %s cannot be understood: %w. %s", ErrBroken, u.offset, l.topics.Admin, u.cause, remedy)
}

// holdBack keeps a record that follows an unreadable one, until an accept passes over that. It
// needs the lock.
func (l *Log) holdBack(record *stream.Record) {
	l.behind = append(l.behind, stream.Record{Offset: record.Offset, Time: record.Time, Value: bytes.Clone(record.Value)})
	e, err := decodeEntry(record)
	if err != nil || e.Kind != Accept || !slices.Contains(e.Skips, l.unreadable.offset) {
		return
	}
	behind := l.behind
	l.unreadable, l.behind = nil, nil
	for i := range behind {
		l.add(&behind[i])
	}
}

// Accept lets the processors go on after a loss that they have reported. It passes over every
// unreadable record, unless a later release wrote it.
func (l *Log) Accept(ctx context.Context, by, why string) error {
	accept := Entry{Kind: Accept, By: by, Why: why}
	for {
		err := l.Sync(ctx)
		l.mu.Lock()
		u := l.unreadable
		l.mu.Unlock()
		switch {
		case err == nil:
			return l.Submit(ctx, accept)
		case u == nil || errors.Is(u.cause, codec.ErrNewer):
			return err
		}
		l.log.Warn("passing over an unreadable record of the admin topic", "offset", u.offset, "cause", u.cause)
		skip := accept
		skip.Skips = []int64{u.offset}
		if err := l.publish(ctx, &skip); err != nil {
			return err
		}
	}
}
