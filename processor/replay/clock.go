package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A live processor takes its clock from the broker, so a wrong date expires nothing. In a file the
// events' own times must stand in. So that one wrong date is as harmless there, a time that leaps
// counts only if the session's next time does not take it back.
const (
	hourMillis = int64(time.Hour / time.Millisecond)
	yearMillis = 365 * 24 * hourMillis
	// farFuture is how far past the present a time is never believed.
	farFuture = 24 * time.Hour
	// maxHeldBytes bounds the events that wait for a next time. Past it, they are believed.
	maxHeldBytes = 8 << 20
)

// fileClock is a session's clock in a file, in Unix milliseconds.
type fileClock struct {
	// Now is the greatest of its times so far, First the first and Last the latest.
	Now, First, Last int64
}

// leapsTo reports whether a time would move the clock far.
func (c *fileClock) leapsTo(at int64) bool {
	return at != 0 && c.Now != 0 && (at-c.Now > hourMillis || c.disownsFirst(at))
}

// disownsFirst reports whether a session's second time shows that its first was wrong.
func (c *fileClock) disownsFirst(at int64) bool {
	hadOneTime := c.First != 0 && c.First == c.Now && c.First == c.Last
	return hadOneTime && (c.First-at > hourMillis || at-c.First > yearMillis)
}

// fileTime is the time of an event that has no broker's clock, or else 0.
func (e *Entry) fileTime() int64 {
	if e.Clock != 0 || e.Event == nil || e.Event.Time.IsZero() {
		return 0
	}
	return e.Event.Time.UnixMilli()
}

// tick returns the clock at which to fold an entry. It gives an event with no time the last one.
func (t *tracked) tick(e *Entry, now time.Time) int64 {
	c := &t.Clock
	switch at := e.fileTime(); {
	case at == 0 && e.Event != nil && e.Event.Time.IsZero() && c.Last != 0:
		e.Event.Time = time.UnixMilli(c.Last).UTC()
	case at == 0 || at > now.Add(farFuture).UnixMilli():
	case c.disownsFirst(at):
		t.forgetTimes()
		*c = fileClock{Now: at, First: c.First, Last: at}
	default:
		*c = fileClock{Now: max(c.Now, at), First: cmp.Or(c.First, at), Last: at}
	}
	return cmp.Or(e.Clock, c.Now)
}

func (t *tracked) forgetTimes() {
	t.Main.State.ForgetTimes()
	if t.Baseline != nil {
		t.Baseline.State.ForgetTimes()
	}
	if t.Probe != nil {
		t.Probe.State.ForgetTimes()
	}
}

// leaps are the events that wait for their session's next time.
type leaps struct {
	bySession map[string]*leap
	bytes     int
}

// A leap is one time that is far from its session's clock. A line of a log gives it to several events.
type leap struct {
	key      string
	from, to int64
	entries  []Entry
}

// goesOnWith reports whether the session's next entry has no other time to hold the leap against.
func (l *leap) goesOnWith(e *Entry) bool {
	return e.Clock == 0 && e.Event != nil && (e.fileTime() == 0 || e.fileTime() == l.to)
}

// heldBytes is about what an entry takes beside its JSON.
const heldBytes = 1 << 10

// hold keeps a copy of an entry, since its memory is the reader's.
func (r *Result) hold(l *leap, e *Entry) (err error) {
	held := *e
	held.Data = slices.Clone(e.Data)
	if held.Event, err = events.Decode(held.Data); err != nil {
		return err
	}
	if e.Label.Success != nil {
		held.Label.Success = new(*e.Label.Success)
	}
	l.entries = append(l.entries, held)
	r.leaps.bySession[l.key] = l
	r.leaps.bytes += heldBytes + len(held.Data)
	if r.leaps.bytes > maxHeldBytes {
		return r.foldAllLeaps()
	}
	return nil
}

// foldLeap folds the events of a leap, given the session's next time or 0.
func (r *Result) foldLeap(l *leap, next int64) error {
	delete(r.leaps.bySession, l.key)
	r.key = append(r.key[:0], l.key...)
	takenBack := next != 0 && distance(next, l.from) < distance(next, l.to)
	for i := range l.entries {
		e := &l.entries[i]
		r.leaps.bytes -= heldBytes + len(e.Data)
		t, err := r.edit(e)
		if err != nil {
			return err
		}
		if takenBack {
			e.Event.Time = time.Time{}
		}
		if err := r.fold(t, e, t.tick(e, r.now)); err != nil {
			return err
		}
	}
	return nil
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

func (r *Result) foldAllLeaps() error {
	for _, key := range slices.Sorted(maps.Keys(r.leaps.bySession)) {
		if err := r.foldLeap(r.leaps.bySession[key], 0); err != nil {
			return err
		}
	}
	return nil
}
