package state

import (
	"bytes"
	"context"
	"math"
	"slices"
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
	owed            int64 // bytes still to copy, to outpace the log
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

// RewriteLags reports whether the next checkpoint should come at once.
func (p *Partition) RewriteLags() bool { return p.rewrite != nil && p.rewrite.owed > 0 }

// advanceRewrite copies twice what has changed, so that it outpaces the log. The fold waits
// meanwhile, so a large amount is spread over several checkpoints.
func (p *Partition) advanceRewrite(c *Checkpoint, expired func(key, value []byte) bool) error {
	s := p.rewrite
	s.owed += 2 * c.bytes
	quota := min(max(s.owed, p.Limits.RewriteAbove/2), 2*p.Limits.RewriteAbove)
	s.owed = max(0, s.owed-quota)
	enough := c.bytes + quota
	if s.atOnce {
		enough = math.MaxInt64
	}
	for ; s.row < len(p.table.rows); s.row++ {
		r := &p.table.rows[s.row]
		switch e := p.table.entry(r); {
		case c.bytes >= enough:
			return nil
		case len(e.value()) == 0:
		case p.age(e.key(), e.value(), expired):
		case r.rewrite != p.rewrites:
			p.takeRow(c, r)
		}
	}
	s.done = true
	return p.eachOnlySaved(s.key, func(key, value []byte) bool {
		switch {
		case c.bytes >= enough:
			s.key = bytes.Clone(key)
			s.done = false
		case p.age(key, value, expired):
			enough -= int64(len(value))
		default:
			c.add(entry{data: slices.Concat(key, value), keyLen: uint16(len(key))})
			s.liveBytes += int64(len(key) + len(value))
		}
		return s.done
	})
}

// age deletes or shrinks a value whose time has come, and reports whether it did.
func (p *Partition) age(key, value []byte, expired func(key, value []byte) bool) bool {
	kept := value
	if expired(key, value) {
		kept = nil
	} else if p.Shrink != nil {
		kept = p.Shrink(key, value)
	}
	if len(kept) == len(value) {
		return false
	}
	p.table.lend() // the checkpoint may hold the row already
	p.Put(key, kept)
	return true
}

func (p *Partition) endRewrite(clock int64) {
	h := &p.held
	h.floor = p.rewrite.floor
	h.logBytes = p.rewrite.logBytes
	h.liveBytes = p.rewrite.liveBytes + int64(p.table.bytes)
	h.rewrittenAt = clock
	h.from = min(h.from, h.floor)
	p.rewrite = nil
}

// Trim follows a Write that succeeded. It deletes the records that no restore needs any more, if
// the checkpoint has ended a rewrite. After a failure, the next rewrite's trim covers this one's.
func (c *Checkpoint) Trim(ctx context.Context) error {
	if !c.trims {
		return nil
	}
	log := c.partition.Changelog
	return log.Log.Trim(ctx, log.Topic, log.Partition, c.held.floor)
}
