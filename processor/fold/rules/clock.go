package rules

import "github.com/doomstop/doomstop/state/codec"

const (
	// jitterMillis is how far times may go back merely because events were sent out of order.
	jitterMillis = 2_000
	// A gap of more than longestTrustedGapMillis may be a wrong clock's, so it counts only as a long wait.
	longestTrustedGapMillis = 10 * 60_000
)

// clock paces one agent by the times on its events, of which any one may come from a wrong clock.
// It goes by the gaps between them, and keeps the two latest times so that it can step over a wrong one.
type clock struct {
	now            int64
	latest, before int64 // as the events gave them
	gained         int64 // what the latest added to now
}

// reading says how an event's time stood to those before it.
type reading uint8

const (
	inOrder      reading = iota
	afterFast            // the event before it was ahead of its time, so the clock has been put back
	behindOthers         // its own time is too early to be true
)

// read moves the clock to an event's time, which is 0 if it has none.
func (c *clock) read(at int64) reading {
	if at == 0 {
		return inOrder
	}
	if c.now == 0 {
		*c = clock{now: at, latest: at, before: at}
		return inOrder
	}
	follows := func(earlier int64) bool { return at >= earlier-jitterMillis }
	if at == c.latest { // one span or one line of a log gives its time to several events
		if follows(c.before) {
			return inOrder
		}
		return behindOthers
	}
	from, found := c.latest, inOrder
	switch {
	case follows(c.latest) && follows(c.before):
		from = max(c.latest, c.before)
	case follows(c.before):
		c.now -= c.gained
		c.latest = c.before
		from, found = c.before, afterFast
	case !follows(c.latest):
		from, found = at, behindOthers
	}
	c.gained = max(0, at-from)
	if c.gained > longestTrustedGapMillis {
		c.gained = secondChanceMillis
	}
	c.now += c.gained
	c.before = c.latest
	c.latest = max(at, from)
	return found
}

func (c *clock) walk(w *codec.Codec) {
	drift, gap := c.latest-c.now, c.latest-c.before // nearly always small
	w.Ints(&c.now, &drift, &gap, &c.gained)
	c.latest = c.now + drift
	c.before = c.latest - gap
}

// tick returns the time of an event on the agent's own clock.
func (m *Memory) tick(at int64) (now int64, late bool) {
	found := m.clock.read(at)
	now = m.clock.now
	if found == afterFast {
		m.pace.putBack(now)
		for i := range m.streaks {
			s := &m.streaks[i]
			s.at = min(s.at, now)
			s.since = min(s.since, now)
			s.blockedAt = min(s.blockedAt, now)
		}
	}
	return now, found == behindOthers
}
