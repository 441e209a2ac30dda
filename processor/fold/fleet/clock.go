package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

const (
	// ClockTolerance is how far two brokers' clocks may differ before one of them is taken to be wrong.
	ClockTolerance  = time.Minute
	toleranceMillis = int64(ClockTolerance / time.Millisecond)
	// setBackMillis outlasts any request that was admitted before the clock was set back.
	setBackMillis = hourMillis
	// brokersClock is the kind of the one subject that holds the alert about clocks.
	brokersClock Kind = "clock"
)

// timeline is the fold's clock, in Unix milliseconds, and what it remembers of its jumps. The clock
// follows the append times of the input, backwards too: or one record from a broker whose clock is
// fast would hold every budget in a window that has not begun.
type timeline struct {
	clock int64
	jumps jumps
}

type jumps struct {
	// Furthest is the latest time that the clock has been set back from.
	Furthest int64 `json:"furthest,omitzero"`
	// SetBackFor is how much longer the clock must run before its last jump back is forgotten.
	SetBackFor int64 `json:"set_back_for,omitzero"`
	// Ahead is the date of the last total that was reported as lying in the future.
	Ahead int64 `json:"ahead,omitzero"`
}

// Clock returns the fold's time, in Unix milliseconds.
func (f *Fold) Clock() int64 { return f.clock }

func (f *Fold) now() time.Time { return utc(f.clock) }

func utc(clock int64) time.Time { return time.UnixMilli(clock).UTC() }

// clockAfter is what setClock would move the clock to.
func (f *Fold) clockAfter(appended int64) int64 {
	if appended-f.clock < -toleranceMillis {
		return appended
	}
	return max(appended, f.clock)
}

// setClock moves the clock to the append time of a record.
func (f *Fold) setClock(appended int64) {
	step := appended - f.clock
	switch {
	case step < -toleranceMillis:
		f.setBack(appended)
	case step > 0:
		latelySetBack := f.jumps.SetBackFor > 0 && f.clock < f.jumps.Furthest
		if latelySetBack && appended >= f.jumps.Furthest {
			// It was the earlier time that was wrong. The alert about that must not end with it.
			s := f.find(Subject{Kind: brokersClock})
			s.shiftQuiet(f.jumps.Furthest - f.clock)
			f.unsaved[s.Key()] = true
		}
		f.clock = appended
		f.jumps.SetBackFor = max(0, f.jumps.SetBackFor-min(step, toleranceMillis))
	}
}

// setBack looks again at all that waits for a time.
func (f *Fold) setBack(to int64) {
	from := f.clock
	f.clock = to
	f.jumps.Furthest = max(f.jumps.Furthest, from)
	f.jumps.SetBackFor = setBackMillis
	timed := slices.Sorted(f.timers.Keys())
	for _, key := range timed {
		if s := f.load(key); s != nil {
			s.shiftQuiet(to - from)
			f.unsaved[key] = true
		}
		f.makeRoom()
	}
	f.reviewAll(timed)
	f.warnOfClock(from-to, fmt.Sprintf("The clock of a Kafka broker went back from %s to %s.", stamp(from), stamp(to)))
}

// shiftQuiet keeps the time that each of a subject's alerts has left.
func (s *subject) shiftQuiet(by int64) {
	for _, in := range s.Open {
		if in.Quiet != 0 {
			in.Quiet += by
		}
	}
}

// forgetFuture drops counts from before the clock was set back. They would pass for the latest.
func (s *subject) forgetFuture(clock int64) {
	s.Buckets = slices.DeleteFunc(s.Buckets, func(b bucket) bool { return b.Start > clock+toleranceMillis })
}

// redate returns a total as it is to be counted. One from the future counts now. Its source's clock
// never goes back, so it goes on giving that date until the date has come.
func (f *Fold) redate(t *Total) *Total {
	if t.Clock <= f.clock+toleranceMillis {
		return t
	}
	if t.Clock != f.jumps.Ahead {
		f.jumps.Ahead = t.Clock
		f.warnOfClock(t.Clock-f.clock, fmt.Sprintf("A Kafka broker dated an event %s, while another's clock showed %s.", stamp(t.Clock), stamp(f.clock)))
	}
	present := *t
	present.Clock = f.clock
	return &present
}

// warnOfLateSpend is for spend that a window which has ended had no room for.
func (f *Fold) warnOfLateSpend(dated int64) {
	if f.clock-dated > toleranceMillis {
		f.warnOfClock(f.clock-dated, fmt.Sprintf("Spend dated %s came at %s and passed the limit of its own window, so it counts in the present one. "+
			"Unless the processors were behind, a Kafka broker's clock is wrong.", stamp(dated), stamp(f.clock)))
	}
}

func (f *Fold) warnOfClock(millis int64, what string) {
	s := f.find(Subject{Kind: brokersClock})
	s.Heard = f.clock
	f.note(s, reading{alert: events.Alert{
		Name:     events.AlertClockJump,
		Severity: events.Warning,
		Summary:  what + " Budgets reset by the brokers' clocks, and allow their limit in each window that one of them shows. Check those clocks.",
		Figures:  map[string]events.Number{"jump_seconds": events.Count(millis / 1000)},
	}}, true, time.Hour)
	f.review(s, nil)
}

func stamp(clock int64) string { return utc(clock).Format(time.DateTime) + " UTC" }
