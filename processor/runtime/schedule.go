package runtime

import "time"

// Commands are published at once. Two things are put off, because they cost less for many events than
// for one: a flush, which publishes the totals, and a checkpoint, which stores what has changed.
// Each waits longer the more there is of it, unless the input pauses.
var (
	flushes     = delay{each: 10 * time.Millisecond, most: 10 * time.Second, pause: time.Second}
	checkpoints = delay{each: 250 * time.Microsecond, most: 90 * time.Second, pause: 5 * time.Second}
)

const (
	leastDelay = time.Second

	// A checkpoint also comes before a successor would have more than about four seconds to fold again.
	// Work is counted in bytes of input, and a record costs as much as recordWork more.
	workPerCore = 1_000_000_000
	recordWork  = 1000
)

type delay struct {
	each  time.Duration // for a record to flush, or a byte of input or of changes to store
	most  time.Duration
	pause time.Duration // of the input, which ends the wait
}

// schedule says when a worker flushes and checkpoints.
type schedule struct {
	partition          int
	lastInputAt        time.Time
	unflushed, unsaved backlog
}

// A backlog is the input since a flush or a checkpoint.
type backlog struct {
	since          time.Time // zero if there is none
	records, bytes int64
}

func (b backlog) any() bool   { return !b.since.IsZero() }
func (b backlog) work() int64 { return b.bytes + b.records*recordWork }

// touch notes input, or any other change.
func (s *schedule) touch(now time.Time, records, bytes int) {
	s.lastInputAt = now
	for _, b := range [...]*backlog{&s.unflushed, &s.unsaved} {
		if !b.any() {
			b.since = now
		}
		b.records += int64(records)
		b.bytes += int64(bytes)
	}
}

func (s *schedule) flushDue(now time.Time) bool {
	return s.unflushed.any() && !now.Before(s.flushAt())
}

// flushAt and checkpointAt return the zero time if there is nothing to do.
func (s *schedule) flushAt() time.Time { return s.dueAt(s.unflushed, flushes, s.unflushed.records) }

func (s *schedule) checkpointAt(changedBytes int) time.Time {
	return s.dueAt(s.unsaved, checkpoints, max(int64(changedBytes), s.unsaved.bytes))
}

func (s *schedule) dueAt(b backlog, d delay, amount int64) time.Time {
	if !b.any() {
		return time.Time{}
	}
	// Up to a third is taken off the longest wait, so that partitions are not all due at once.
	most := d.most - d.most*time.Duration(s.partition%16)/48
	wait := min(max(time.Duration(amount)*d.each, leastDelay), most)
	due := b.since.Add(wait)
	if paused := s.lastInputAt.Add(d.pause); paused.Before(due) {
		return paused
	}
	return due
}
