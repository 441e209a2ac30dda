package runtime

import (
	"time"

	"github.com/doomstop/doomstop/state"
)

// Commands are published at once. Everything else is done in a report: the worker publishes its
// totals and summaries, notes in the changelog how far it has published, and commits that offset.
// Some reports are checkpoints too, and carry the states that have changed.
const (
	// A report comes a second after an event. Under steady load it waits longer the more has changed.
	reportAfter     = time.Second
	reportPerChange = 8 * time.Millisecond
	reportAtLatest  = 10 * time.Second

	// The input is a log too, so a checkpoint that is more than a trickle waits until the input that
	// it covers is this many times its size, or pauses.
	inputPerChange = 4
	// Input may come in bursts, as totals do. So a pause must last a second for each so many trickles.
	tricklesPerPause = 8
	// A checkpoint waits no longer than this, and no more than a successor can fold again in about four seconds.
	checkpointAtLatest = 2 * time.Minute
	// Work is counted in bytes of input, and a record costs as much as recordWork more.
	workPerCore = 1_000_000_000
	recordWork  = 1000

	// saveEvery is how old the copy in Pebble may get while memory has room.
	saveEvery = time.Minute
)

// schedule says when a worker reports and checkpoints.
type schedule struct {
	partition int
	trickle   int // the bytes a second that the changelog may always take

	lastInputAt  time.Time
	unreportedAt time.Time // of the first input since the last report, if any
	changedAt    time.Time // and since the last checkpoint
	// The input since the last checkpoint.
	records, bytes int64
}

// touch notes input, or any other change.
func (s *schedule) touch(now time.Time, records, bytes int) {
	s.lastInputAt = now
	if s.unreportedAt.IsZero() {
		s.unreportedAt = now
	}
	if s.changedAt.IsZero() {
		s.changedAt = now
	}
	s.records += int64(records)
	s.bytes += int64(bytes)
}

// settled reports whether the latest checkpoint has it all.
func (s *schedule) settled() bool { return s.changedAt.IsZero() }

// reportAt is when the next report is due. It means nothing once settled.
func (s *schedule) reportAt(size state.Size) time.Time {
	if s.unreportedAt.IsZero() {
		return s.pausedAt(size.ChangedBytes)
	}
	wait := min(time.Duration(size.Changed)*reportPerChange, reportAtLatest)
	busy := s.unreportedAt.Add(max(reportAfter, s.staggered(wait)))
	quiet := s.lastInputAt.Add(reportAfter)
	if busy.Before(quiet) {
		return busy
	}
	return quiet
}

// pausedAt is when the input will have paused for long enough to write so many bytes.
func (s *schedule) pausedAt(changedBytes int) time.Time {
	pause := time.Duration(changedBytes/(tricklesPerPause*s.trickle)) * time.Second
	return s.lastInputAt.Add(min(max(pause, reportAfter), reportAtLatest))
}

// staggered shortens a wait by up to a third, so that partitions take turns.
func (s *schedule) staggered(wait time.Duration) time.Duration {
	return wait - wait*time.Duration(s.partition%16)/48
}

// work is what a successor would have to fold again.
func (s *schedule) work() int64 { return s.bytes + s.records*recordWork }

// worthWriting reports whether a report should carry so many bytes of changes.
func (s *schedule) worthWriting(now time.Time, changedBytes int) bool {
	waited := now.Sub(s.changedAt)
	return float64(changedBytes) <= float64(s.trickle)*waited.Seconds() ||
		int64(changedBytes)*inputPerChange <= s.bytes ||
		!now.Before(s.pausedAt(changedBytes)) ||
		waited >= s.staggered(checkpointAtLatest)
}

func (s *schedule) reported() { s.unreportedAt = time.Time{} }

func (s *schedule) checkpointed() { *s = schedule{partition: s.partition, trickle: s.trickle} }
