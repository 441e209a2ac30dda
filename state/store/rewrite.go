package store

import (
	"bytes"
	"math"

	"github.com/doomstop/doomstop/state/changelog"
)

// A log is rewritten when it is this many times the size of its state, or after this long.
const (
	rewriteRatio       = 3
	rewriteEveryMillis = 24 * 60 * 60 * 1000
)

// A rewrite copies every live key to the head of the log, some with each checkpoint, so that the
// records below its floor can go. One that is interrupted begins again.
//
// It goes through Pebble in order. A key that is added behind it has been written above the floor anyway.
type rewrite struct {
	floor               int64
	logBytes, liveBytes int64
	key                 []byte // the next to copy
	atOnce              bool
}

func (p *Partition) rewriteDue(clock int64) bool {
	liveBytes := max(p.saved.LiveBytes, int64(p.writing.bytes))
	large := p.saved.LogBytes > max(p.Limits.RewriteAbove, rewriteRatio*liveBytes)
	old := clock-p.saved.RewrittenAt > rewriteEveryMillis
	return large || old
}

// Reseed makes the next checkpoint carry every key, so that it depends on no earlier record.
func (p *Partition) Reseed() { p.rewrite = &rewrite{floor: p.next, atOnce: true} }

// Rewriting reports whether more checkpoints are needed, even if nothing changes.
func (p *Partition) Rewriting() bool { return p.rewrite != nil }

// advanceRewrite copies twice what has changed, so that it outpaces the log. It returns the values
// that it has deleted or shrunk.
func (c *Checkpoint) advanceRewrite(log *changelog.Writer) (aged changes, err error) {
	r := c.rewrite
	quota := max(2*int64(c.changes.bytes), c.partition.Limits.RewriteAbove/2)
	if r.atOnce {
		quota = math.MaxInt64
	}
	var copied int64
	done := true
	err = c.partition.eachSaved(r.key, func(key, value []byte) bool {
		if quota <= 0 {
			r.key = bytes.Clone(key)
			done = false
			return false
		}
		if changed, found := c.changes.get(key); found {
			r.liveBytes += int64(len(key) + len(changed))
			return true
		}
		kept := c.age(key, value)
		if len(kept) != len(value) {
			aged.put(key, kept)
		}
		log.Put(key, kept)
		quota -= int64(len(key) + len(value))
		copied += int64(len(key) + len(kept))
		return true
	})
	r.liveBytes += copied
	r.logBytes += copied + int64(c.changes.bytes)
	c.saved.LogBytes += copied
	if done {
		c.endRewrite()
	}
	return aged, err
}

func (c *Checkpoint) endRewrite() {
	c.saved.Floor = c.rewrite.floor
	c.saved.LogBytes = c.rewrite.logBytes
	c.saved.LiveBytes = c.rewrite.liveBytes
	c.saved.RewrittenAt = c.clock
	c.saved.from = min(c.saved.from, c.saved.Floor)
	c.rewrite = nil
}
