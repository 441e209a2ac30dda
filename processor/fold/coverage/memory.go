package coverage

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

const (
	// A run is unguarded from this many steps in a row whose calls lack arguments. A loop would have
	// been blocked by then.
	bareRun = 3
	// Steps that show nothing may be a chat whose prompts are not reported. It takes more of them to
	// make an unguarded run, and none may follow a pause in which a person could have answered.
	unseenRun   = 10
	pauseMillis = 60_000
)

// Memory is what is kept of one agent in order to count. The zero value is a new agent's.
type Memory struct {
	// What its runtime has been seen to report.
	reportsCalls, reportsText bool

	// unseen counts the latest steps in a row that have shown neither a call nor text. Of those,
	// unpaused came after the last pause, and the latest began at unseenAt.
	unseen, unpaused, unseenAt int64
	// bare counts the steps with a call that lacks arguments, since a call had some.
	bare       int64
	stepIsBare bool

	unmetered  int64 // steps whose usage has not come
	unanswered int64 // calls of the latest step

	// held is what was counted of its first step before the session named its key.
	held     *Counts
	released bool // its first step has been passed on
}

// Facts are what the session fold has made of an event.
type Facts struct {
	At      int64 // its time, in Unix milliseconds
	NewStep bool
	Paired  bool // it is the result of a known call
	Refused bool // it is a call that was blocked or came under a stop, so no result is due
	Guessed bool // it is usage that the provider did not report
	NoKey   bool // its session has named no key so far
}

// Count returns what an event of the agent adds.
func (m *Memory) Count(e *events.Event, facts Facts) Counts {
	var c Counts
	if facts.NewStep {
		m.beginStep(&c, facts.At)
	}
	switch e.Type {
	case events.ToolCall:
		m.call(&c, e, facts.Refused)
	case events.ToolResult:
		saysSomething := hasOutput(e) || e.Status != events.OK
		if facts.Paired && saysSomething {
			c.Answered++
			m.unanswered = max(0, m.unanswered-1)
		}
	case events.Text:
		m.reportsText = true
		m.see(&c, 1)
	case events.Usage:
		m.usage(&c, e, facts)
	case events.Turn:
		m.turn(&c, e)
	}
	if facts.NewStep { // only now has the event had its chance to show the step
		c.Unguarded += fromThe(unseenRun, m.unpaused)
	}
	// Only usage has to name the key, and a first step's calls may come before it.
	return m.hold(c, facts.NoKey && e.Type != events.Usage)
}

// Outside returns what an event adds that is part of no run: the usage of a lone request, or the ping
// with which a hook says that it could not report a call.
func Outside(e *events.Event, guessed bool) Counts {
	switch {
	case e.Type == events.Ping && e.Message != "":
		return Counts{Steps: 1, Unseen: 1, Unguarded: 1}
	case e.Type != events.Usage:
		return Counts{}
	}
	c := Counts{Steps: max(1, e.Requests), Unread: unread(e)}
	if !guessed {
		c.Metered = c.Steps
	}
	return c
}

func hasOutput(e *events.Event) bool { return len(e.Output) > 0 || e.OutputHash != "" }

func unread(e *events.Event) int64 {
	if e.Span != nil && e.Span.Unread != "" {
		return 1
	}
	return 0
}

func (m *Memory) beginStep(c *Counts, at int64) {
	c.Steps++
	m.unmetered++
	m.unanswered = 0
	m.stepIsBare = false
	// A runtime that reports calls and never text shows a reply without calls by its usage alone.
	if m.reportsCalls && !m.reportsText {
		return
	}
	if at-m.unseenAt >= pauseMillis {
		m.unpaused = 0
	}
	m.unseen++
	m.unpaused++
	m.unseenAt = at
	// One such step cannot be a loop, so it lacks nothing until a second follows.
	c.Unseen = fromThe(2, m.unseen)
}

// fromThe returns what the nth step in a row adds to a count that leaves out rows shorter than least.
func fromThe(least, n int64) int64 {
	switch {
	case n < least:
		return 0
	case n == least:
		return least
	}
	return 1
}

// see ends a row of unseen steps, of which the latest few turn out to lack nothing.
func (m *Memory) see(c *Counts, latest int64) {
	if counted := m.unseen >= 2; counted {
		c.SeenLate += min(latest, m.unseen)
	}
	m.forgetUnseen()
}

func (m *Memory) forgetUnseen() {
	m.unseen = 0
	m.unpaused = 0
	m.unseenAt = 0
}

func (m *Memory) call(c *Counts, e *events.Event, refused bool) {
	c.Calls++
	m.reportsCalls = true
	if m.reportsText {
		m.see(c, 1)
	} else {
		m.see(c, m.unseen)
	}
	if refused {
		c.Answered++
	} else {
		m.unanswered++
	}
	if len(e.Arguments) > 0 || len(e.LoopKey) > 0 {
		m.bare = 0
		return
	}
	c.BareCalls++
	if !m.stepIsBare {
		m.stepIsBare = true
		m.bare++
		c.BareSteps++
		c.Unguarded += fromThe(bareRun, m.bare)
	}
}

func (m *Memory) usage(c *Counts, e *events.Event, facts Facts) {
	c.Unread = unread(e)
	input, output := e.Tokens()
	hasFigures := input > 0 || output > 0 || e.Cost != nil || e.UpstreamCost != nil || len(e.Parts) > 0
	if hasFigures && !facts.Guessed && m.unmetered > 0 {
		m.unmetered--
		c.Metered++
	}
	onlyEmbeds := input > 0 && output == 0 && !facts.Guessed
	if onlyEmbeds && facts.NewStep {
		m.see(c, 1)
	}
}

func (m *Memory) turn(c *Counts, e *events.Event) {
	if hasOutput(e) { // the rules take it for the outcome of the step before
		c.Answered += m.unanswered
		m.unanswered = 0
	}
	if mayBeAPerson := e.Source.Fresh() || e.Source == events.Unknown; mayBeAPerson {
		m.forgetUnseen()
	}
	if e.Source.Fresh() {
		m.bare = 0
	}
}

// hold keeps back the counts of a first step for as long as a later event may still name its key.
func (m *Memory) hold(c Counts, keyMayFollow bool) Counts {
	if m.held != nil {
		c = c.Plus(*m.held)
	}
	m.held = nil
	firstStep := c.Steps == 1 && !m.released
	if keyMayFollow && firstStep {
		m.held = new(c)
		return Counts{}
	}
	m.released = m.released || c.Steps > 0
	return c
}

// Walk writes or reads the memory.
func (m *Memory) Walk(c *codec.Codec) {
	c.Bools(&m.reportsCalls, &m.reportsText, &m.stepIsBare, &m.released)
	c.Ints(&m.unseen, &m.unpaused, &m.unseenAt, &m.bare, &m.unmetered, &m.unanswered)
	if codec.Optional(c, &m.held) {
		m.held.Walk(c)
	}
}
