package fleet

import (
	"fmt"
	"maps"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
)

// Circuit is the kind of total that counts one tenant's calls of a tool that may be paused. Its
// Count, OK and Failing are those of a Tool. Its Blocks are the calls that a pause spared, its
// Observes the probes, and its Sessions all those that are Looping.
const Circuit Kind = "circuit"

// A window that is full of earlier successes takes most of its length to show an outage. So a tool is
// also down once every call has failed for this long, if those are too many to be chance.
const (
	outageMillis = 1000
	outageCalls  = 30
)

// maxNamed bounds the sessions in one total or notice.
const maxNamed = 1000

// The match of a circuit's calls is one line, whereas a tool's name may be anything.
func circuitSubject(c events.Circuit) Subject {
	return Subject{Kind: Circuit, Account: events.Account{Tenant: c.Tenant}, Name: c.Calls + "\n" + c.Tool}
}

func (s Subject) circuit() events.Circuit {
	calls, tool, _ := strings.Cut(s.Name, "\n")
	return events.Circuit{Tenant: s.Tenant, Tool: tool, Calls: calls}
}

func (t *Tally) countCircuit(e *events.Event, out *session.Output) {
	call := &out.Circuit
	if call.Tool == "" {
		return
	}
	counts := Counts{
		Count:   oneIf(out.Failed),
		OK:      oneIf(out.Succeeded),
		Failing: oneIf(call.NewlyFailing),
		Looping: oneIf(call.Looping),
		Catches: Catches{Blocks: oneIf(call.Spared), Observes: oneIf(call.Probe)},
	}
	if counts.isZero() {
		return
	}
	total := t.add(circuitSubject(call.Circuit), counts)
	if call.Looping {
		total.Sessions = append(total.Sessions, events.AlertSession{Tenant: e.Tenant, ID: strings.Clone(e.SessionID)})
	}
	if len(total.Sessions) == maxNamed {
		t.ready = t.Unsent()
	}
}

// circuit is what the fold remembers of one.
type circuit struct {
	// From is the date of the earliest failures that still say anything about the tool.
	From int64 `json:"from,omitzero"`
	// Run counts the failures since the last success, the first of which came at RunSince.
	Run      Counts `json:"run,omitzero"`
	RunSince int64  `json:"run_since,omitzero"`
	// Looping has, by tenant and id, when each session was last caught in a loop on the tool.
	Looping map[string]map[string]int64 `json:"looping,omitempty"`

	// Pause is nil unless one is in force. Latest is the last pause or unpause.
	Pause  *pause          `json:"pause,omitzero"`
	Latest *events.Command `json:"latest,omitzero"`
	// Republished is the round in which Latest last went to the stops topic.
	Republished int64 `json:"republished,omitzero"`
}

func (f *Fold) findCircuit(c events.Circuit) *subject {
	s := f.find(circuitSubject(c))
	s.Heard = f.clock
	if s.Circuit == nil {
		s.Circuit = &circuit{}
	}
	return s
}

// pauseRule returns what the policy says of a circuit, or nil.
func (f *Fold) pauseRule(s *subject) *policy.Pause {
	c := s.circuit()
	return f.policy.For(c.Tenant).Tool(c.Tool).FindPause(policy.PauseID(c.Calls))
}

// addToCircuit folds what a total adds to a circuit.
func (f *Fold) addToCircuit(t *Total, added Counts) {
	s := f.findCircuit(t.circuit())
	c := s.Circuit
	f.review(s, nil) // a trial may have begun since the last wake, and this total be part of it
	c.noteLooping(t.Sessions, f.clock)
	rule := f.pauseRule(s)
	if c.Pause != nil {
		c.Pause.Spared = events.Sum(c.Pause.Spared, added.Blocks)
	}
	// After a backlog, an old failure must not pause a tool that has long been well.
	if rule != nil && t.Clock > f.clock-rule.Window.Milliseconds() {
		f.addResults(s, rule, t.Clock, added)
	}
	f.review(s, nil)
}

// addResults counts a success in any case, and a failure only toward one pause.
func (f *Fold) addResults(s *subject, rule *policy.Pause, at int64, added Counts) {
	c := s.Circuit
	current := at >= c.From
	if c.Pause != nil && current {
		c.Pause.Trial = c.Pause.Trial.plus(added)
	}
	if c.Pause != nil || !current {
		added = Counts{OK: added.OK}
	}
	if evidence, cause := s.weigh(rule, at, added); cause != "" {
		for i := range s.Buckets {
			s.Buckets[i].Counts = Counts{OK: s.Buckets[i].Counts.OK}
		}
		f.beginPause(s, &pause{Evidence: evidence, Cause: cause, Rest: rule.Rest.Milliseconds()})
	}
}

// weigh counts results. If the tool is down, it returns those that show it, and says so in words.
func (s *subject) weigh(rule *policy.Pause, at int64, added Counts) (evidence Counts, cause string) {
	const buckets = 10
	c := s.Circuit
	window := rule.Window.Milliseconds()
	results := Counts{Count: added.Count, OK: added.OK, Failing: added.Failing}
	s.count(results, at, window/buckets, buckets-1)
	switch {
	case added.OK > 0:
		c.Run = Counts{}
	case c.Run.isZero() || at-c.RunSince > window:
		c.Run = results
		c.RunSince = at
	default:
		c.Run = c.Run.plus(results)
	}
	if added.Count == 0 {
		return Counts{}, ""
	}
	if recent := sum(s.Buckets); recent.Failing >= rule.Sessions && failsAt(recent, rule.ErrorRate) {
		return recent, fmt.Sprintf("%d of its %d calls failed within %s, in %s",
			recent.Count, events.Sum(recent.Count, recent.OK), span(rule.Window), some(recent.Failing, "session"))
	}
	if c.Run.Failing >= rule.Sessions && c.Run.Count >= outageCalls && at-c.RunSince >= outageMillis {
		return c.Run, fmt.Sprintf("its last %d calls all failed, in %s", c.Run.Count, some(c.Run.Failing, "session"))
	}
	return Counts{}, ""
}

func failsAt(results Counts, rate float64) bool {
	return float64(results.Count)/float64(events.Sum(results.Count, results.OK)) >= rate
}

const (
	// maxLooping is how many sessions the end of one pause can free.
	maxLooping = 20_000
	// loopingMillis is how long before a pause a loop may have been caught, and still be put down to it.
	loopingMillis = 15 * minuteMillis
)

func (c *circuit) noteLooping(sessions []events.AlertSession, clock int64) {
	if len(sessions) == 0 {
		return
	}
	room := maxLooping - c.forgetOldLoops(clock)
	for _, one := range sessions {
		if _, known := c.Looping[one.Tenant][one.ID]; !known {
			if room <= 0 {
				continue
			}
			room--
		}
		if c.Looping == nil {
			c.Looping = map[string]map[string]int64{}
		}
		if c.Looping[one.Tenant] == nil {
			c.Looping[one.Tenant] = map[string]int64{}
		}
		c.Looping[one.Tenant][one.ID] = clock
	}
}

// forgetOldLoops returns how many are left. During a pause, none is old.
func (c *circuit) forgetOldLoops(clock int64) (left int) {
	for tenant, sessions := range c.Looping {
		if c.Pause == nil {
			maps.DeleteFunc(sessions, func(_ string, at int64) bool { return at < clock-loopingMillis })
		}
		if len(sessions) == 0 {
			delete(c.Looping, tenant)
		}
		left += len(sessions)
	}
	return left
}
