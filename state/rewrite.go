package state

import (
	"bytes"
	"context"
	"math"
)

// A log is rewritten when it is this many times the size of its state, or after this long.
const (
	rewriteRatio       = 3
	rewriteEveryMillis = 24 * 60 * 60 * 1000
)

// A rewrite copies every live key to the head of the log, a little with each checkpoint, so that
// the records below its floor can go. One that is interrupted begins again.
//
// It goes through memory first, and then through the keys that only Pebble has. A key enters
// memory only by being written, so one that does so behind the rewrite is above the floor anyway.
type rewrite struct {
	floor, logBytes int64
	liveBytes       int64 // of the keys that were not in memory
	row             int
	key             []byte
	atOnce, done    bool
}

func (p *Partition) rewriteDue(clock int64) bool {
	h := &p.held
	return h.logBytes > max(p.Limits.RewriteAbove, rewriteRatio*max(h.liveBytes, int64(p.table.bytes))) || clock-h.rewrittenAt > rewriteEveryMillis
}

// Rewrite makes the coming checkpoints carry every key, a few at a time.
func (p *Partition) Rewrite() {
	p.rewrite = &rewrite{floor: p.next}
	p.rewrites++
}

// Reseed makes the next checkpoint carry every key, so that it depends on no earlier record.
func (p *Partition) Reseed() {
	p.Rewrite()
	p.rewrite.atOnce = true
}

// Rewriting reports whether more checkpoints are needed, even if nothing changes.
func (p *Partition) Rewriting() bool { return p.rewrite != nil }

// advanceRewrite copies up to twice what has changed, so that it outpaces the log.
func (w *writer) advanceRewrite(expired func(key, value []byte) bool) error {
	s := w.rewrite
	enough := w.bytes + max(2*w.bytes, w.Limits.RewriteAbove/2)
	if s.atOnce {
		enough = math.MaxInt64
	}
	for ; s.row < len(w.table.rows); s.row++ {
		switch r := &w.table.rows[s.row]; {
		case w.bytes >= enough:
			return nil
		case len(r.value()) == 0:
		case w.age(r.key(), r.value(), expired):
		case r.rewrite != w.rewrites:
			w.putRow(r)
		}
	}
	s.done = true
	return w.eachOnlySaved(s.key, func(key, value []byte) bool {
		switch {
		case w.bytes >= enough || w.err != nil:
			s.key, s.done = bytes.Clone(key), false
		case w.age(key, value, expired):
			enough -= int64(len(value))
		default:
			w.put(key, value)
			s.liveBytes += int64(len(key) + len(value))
		}
		return s.done
	})
}

// age deletes or shrinks a value whose time has come, and reports whether it did.
func (w *writer) age(key, value []byte, expired func(key, value []byte) bool) bool {
	kept := value
	if expired(key, value) {
		kept = nil
	} else if w.Shrink != nil {
		kept = w.Shrink(key, value)
	}
	if len(kept) == len(value) {
		return false
	}
	w.Put(bytes.Clone(key), bytes.Clone(kept)) // both may lie in the row that is replaced
	return true
}

// Trim deletes the records that no restore needs any more, if there are any.
func (p *Partition) Trim(ctx context.Context) error {
	if p.held.floor <= p.trimmed {
		return nil
	}
	p.trimmed = p.held.floor // after a failure, the next rewrite's trim covers this one's
	return p.Log.Trim(ctx, p.Topic, p.Partition, p.held.floor)
}
