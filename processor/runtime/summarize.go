package runtime

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/summaries"
)

const (
	// Summaries go out with each report and, when a session has been told something, this often.
	summariesEvery = 250 * time.Millisecond
	// indexWait bounds how long the fold waits for its index, which only makes lookups faster.
	indexWait = 5 * time.Second
)

// unsentSummaries holds the store's keys of the caught sessions that have changed since their last summary.
type unsentSummaries struct {
	keys   map[string]struct{}
	urgent bool
	sentAt time.Time
}

// noteFolded follows each change to the session whose key is f.key.
func (f *sessionFold) noteFolded(s *session.State, out *session.Output) {
	s.NoteOffset(f.offset)
	if !s.Caught() {
		return
	}
	if _, known := f.unsent.keys[string(f.key)]; !known { // looking a key up does not copy it
		f.unsent.keys[string(f.key)] = struct{}{}
	}
	for i := range out.Commands {
		if out.Commands[i].Action != events.Allow {
			f.unsent.urgent = true
		}
	}
}

func (f *sessionFold) flushSummaries(now time.Time, all bool) (due time.Time, err error) {
	catchingUp := f.lag() >= behind
	if !all && (!f.unsent.urgent || catchingUp) {
		return time.Time{}, nil
	}
	due = f.unsent.sentAt.Add(summariesEvery)
	if !all && now.Before(due) {
		return due, nil
	}
	asOf := summaries.Point{Clock: f.position.Clock, Next: f.position.next}
	for _, key := range slices.Sorted(maps.Keys(f.unsent.keys)) {
		s, err := f.sessions.Edit(f.store, []byte(key))
		if err != nil {
			return now, err
		}
		tenant, id := session.SplitKey(key[1:])
		record, err := summaries.Of(tenant, id, s, asOf).Encode()
		if err != nil {
			return now, err
		}
		f.outbox.Add(f.outbox.Topics.Summaries, 0, record)
	}
	clear(f.unsent.keys)
	f.unsent.urgent = false
	f.unsent.sentAt = now
	return time.Time{}, nil
}

// migrate takes up from a release that wrote neither summaries nor an index. That this is done
// is stored with the next checkpoint, and so only after the summaries have been sent.
func (f *sessionFold) migrate(context.Context) error {
	announced, err := f.store.Get([]byte{announcedTag})
	if err != nil || len(announced) > 0 {
		return err
	}
	stored, err := f.announceAll()
	if err != nil {
		return err
	}
	if stored > 0 && !f.store.Rewriting() {
		f.store.Rewrite()
	}
	f.announcing = true
	return nil
}

// announceAll makes a summary of every caught session due, and returns how many sessions are stored.
func (f *sessionFold) announceAll() (stored int, err error) {
	f.sessions.Flush(f.store)
	var s session.State
	err = f.store.Each([]byte{sessionTag}, func(key, value []byte) error {
		stored++
		if err := s.Decode(value); err != nil {
			return err
		}
		if s.Caught() && !s.Expired(f.position.Clock) {
			f.unsent.keys[string(key)] = struct{}{}
			f.unsent.urgent = true
		}
		return nil
	})
	return stored, err
}

func (f *sessionFold) written(part int64, key, value []byte) {
	if key[0] == sessionTag {
		f.index.Add(part, key[1:], session.StoredKeyID(value))
	}
}

func (f *sessionFold) checkpointed(ctx context.Context, from, to int64) {
	limited, cancel := context.WithTimeout(ctx, indexWait)
	defer cancel()
	err := f.kafka.Publish(limited, f.outbox.Topics.SessionIndex, f.partition, f.index.Take(from, to))
	if err != nil && ctx.Err() == nil {
		f.log.Warn("cannot write the session index, so finding a session will take longer", "error", err)
	}
}
