package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	// probesWanted is how many calls a trial lets through.
	probesWanted = 3
	// A rest grows by half after each trial that fails, up to this many times the first.
	longestRest = 10
)

// A pause alternates between a rest, in which every call is blocked, and a trial, in which probes go
// through. The next rest begins as soon as enough probes are out, since their results may be slow.
type pause struct {
	// Cause says why it began. Evidence is the results that caused an automatic one.
	Cause    string `json:"cause"`
	Evidence Counts `json:"evidence,omitzero"`
	By       string `json:"by,omitzero"`
	Why      string `json:"why,omitzero"`

	Spared int64 `json:"spared,omitzero"`
	Shadow bool  `json:"shadow,omitzero"`
	// Rest is the length of the latest, in milliseconds.
	Rest   int64 `json:"rest,omitzero"`
	Trying bool  `json:"trying,omitzero"`
	// Trial counts the probes and the results since the latest trial began.
	Trial Counts `json:"trial,omitzero"`
}

// PauseTool folds an operator's pause, for a tenant or, if that is empty, for all.
func (f *Fold) PauseTool(p *policy.Policy, tenant, tool string, operator Operator, appended int64) {
	f.Tick(p, appended)
	s := f.findCircuit(events.Circuit{Tenant: tenant, Tool: tool})
	if s.Circuit.Pause == nil {
		f.beginPause(s, &pause{Cause: cmp.Or(operator.By, "an operator") + " paused it: " + operator.Why, By: operator.By, Why: operator.Why})
	}
	f.review(s, nil)
}

// ResumeTool ends every pause of a tool that is a tenant's or, if that is empty, anybody's.
func (f *Fold) ResumeTool(p *policy.Policy, tenant, tool string, operator Operator, appended int64) {
	f.Tick(p, appended)
	for _, key := range slices.Sorted(f.timers.Keys()) {
		if !strings.HasPrefix(key, string(Circuit)+separator) {
			continue
		}
		s := f.load(key)
		if s == nil || s.Circuit == nil || s.Circuit.Pause == nil {
			continue
		}
		if s.circuit().Tool == tool && (tenant == "" || s.Tenant == tenant) {
			f.endPause(s, "an operator resumed it", &operator)
			f.review(s, nil)
		}
	}
}

func (f *Fold) beginPause(s *subject, p *pause) {
	c := s.Circuit
	c.forgetOldLoops(f.clock)
	c.Pause = p
	p.Shadow = !s.circuit().ByHand() && !f.policy.For(s.Tenant).Enforce
	f.rest(s)
	c.From = c.Latest.RetryAt.UnixMilli()
	f.fire(s, events.AlertToolPaused, s.pauseReading(), strconv.FormatInt(f.clock, 10))
}

// IsAlertOf reports whether an alert is that of a circuit's pause.
func IsAlertOf(a *events.Alert, c events.Circuit) bool {
	return a.Incident == events.DeriveID(events.AlertToolPaused, circuitSubject(c).Key(), strconv.FormatInt(a.Since.UnixMilli(), 10))
}

// rest publishes the pause. An automatic one gets a time for its trial, and a time at which it
// lapses, so that it never outlasts a fleet fold that has stalled.
func (f *Fold) rest(s *subject) {
	p := s.Circuit.Pause
	p.Trying = false
	c := f.circuitCommand(s, events.Pause, p.Cause)
	c.Reason = events.Operator
	c.By = p.By
	c.Why = p.Why
	if rule := f.pauseRule(s); rule != nil {
		c.Reason = events.ToolFailing
		c.RetryAt = utc(f.clock + p.Rest)
		c.Until = c.RetryAt.Add(rule.Rest)
		f.out.Notices = append(f.out.Notices, noticeOf(c))
	}
	f.publishCircuit(s, c)
}

// reviewPause moves a pause on, and brings its alert up to date.
func (f *Fold) reviewPause(s *subject) {
	c := s.Circuit
	if c.Pause != nil && !s.circuit().ByHand() {
		if outcome := f.try(s); outcome != "" {
			f.endPause(s, outcome, nil)
		}
	}
	if c.Pause == nil {
		return
	}
	f.update(s.Open[events.AlertToolPaused], s.pauseReading())
	round, end := s.republishRound(f.clock)
	if c.Republished != round {
		c.Republished = round
		f.out.Stops = append(f.out.Stops, c.Latest)
	}
	s.Wake = min(s.Wake, end)
	switch {
	case s.circuit().ByHand():
	case c.Pause.Trying:
		s.Wake = min(s.Wake, c.Latest.Until.UnixMilli())
	default:
		s.Wake = min(s.Wake, c.Latest.RetryAt.UnixMilli())
	}
}

// try begins a trial or a rest, if one is due. If the pause is over, it says why.
func (f *Fold) try(s *subject) (outcome string) {
	c, p := s.Circuit, s.Circuit.Pause
	rule := f.pauseRule(s)
	switch {
	case rule == nil || p.Shadow == f.policy.For(s.Tenant).Enforce:
		return "the policy has changed"
	case f.clock+toleranceMillis < c.Latest.Time.UnixMilli():
		return "the clock was set back"
	case p.Trial.OK > 0 && !failsAt(p.Trial, rule.ErrorRate):
		return "it works again"
	}
	if !p.Trying && !f.now().Before(c.Latest.RetryAt) {
		if p.Trial.Observes > 0 && p.Trial.Count == 0 { // some runtimes report only errors
			return "no call that was let through has failed"
		}
		p.Trying = true
		p.Trial = Counts{}
		c.From = c.Latest.RetryAt.UnixMilli()
	}
	lapsed := !f.now().Before(c.Latest.Until)
	if lapsed && p.Trial.Count == 0 {
		return "no call has failed since its rest"
	}
	if lapsed || p.Trying && max(p.Trial.Observes, p.Trial.Count) >= probesWanted {
		p.Rest = min(p.Rest*3/2, longestRest*rule.Rest.Milliseconds())
		f.rest(s)
	}
	return ""
}

// endPause lifts a pause, and frees the sessions that looped on the tool.
func (f *Fold) endPause(s *subject, outcome string, operator *Operator) {
	c := s.Circuit
	end := f.circuitCommand(s, events.Unpause, outcome)
	end.Reason = events.PauseEnded
	if operator != nil {
		end.Reason = events.Operator
		end.By = operator.By
		end.Why = operator.Why
	}
	notice := noticeOf(end)
	notice.Until = max(0, c.Latest.Until.UnixMilli())
	if !c.Pause.Shadow {
		notice.Sessions = sortedSessions(c.Looping)
	}
	f.out.Notices = append(f.out.Notices, notice)
	f.publishCircuit(s, end)

	s.Open[events.AlertToolPaused].Alert.Summary = fmt.Sprintf("Tool %s is no longer paused: %s.", s.circuitName(), end.Evidence)
	f.resolve(s, events.AlertToolPaused)
	s.Heard = f.clock
	*c = circuit{From: f.clock, Latest: end}
}

func (f *Fold) circuitCommand(s *subject, action events.Action, evidence string) *events.Command {
	c, name := s.Circuit, s.circuit()
	var last int64
	if c.Latest != nil {
		last = c.Latest.Seq
	}
	seq := f.nextSeq(last)
	command := &events.Command{
		Kind:     events.KindCommand,
		ID:       events.DeriveID(name.Tenant, name.Tool, name.Calls, string(action), strconv.FormatInt(seq, 10)),
		Action:   action,
		Scope:    events.ScopeTool,
		Tenant:   name.Tenant,
		Tool:     name.Tool,
		Calls:    name.Calls,
		Evidence: evidence,
		Seq:      seq,
		Policy:   f.policy.Digest,
		Time:     f.now(),
	}
	if c.Pause.Spared > 0 {
		command.Evidence += fmt.Sprintf("; %s %s", some(c.Pause.Spared, "call"), c.Pause.verb("spared"))
	}
	if c.Pause.Shadow {
		command.Action = events.Observe
		command.Would = action
		command.Shadow = true
	}
	return command
}

func (p *pause) verb(participle string) string {
	if p.Shadow {
		return "would have been " + participle
	}
	return participle
}

// publishCircuit also stores a shadow command, which operators look up and no runtime obeys.
func (f *Fold) publishCircuit(s *subject, c *events.Command) {
	s.Circuit.Latest = c
	s.Circuit.Republished, _ = s.republishRound(f.clock)
	f.out.Control = append(f.out.Control, events.Control{Command: c})
	f.out.Stops = append(f.out.Stops, c)
}

func (s *subject) circuitName() string {
	c := s.circuit()
	name := c.Tool
	if !c.ByHand() && c.Calls != events.AllCalls {
		name += " with " + c.Calls
	}
	if c.Tenant == "" {
		return name + " of every tenant"
	}
	return name + " of tenant " + c.Tenant
}

func (s *subject) pauseReading() reading {
	p := s.Circuit.Pause
	alert := events.Alert{
		Name:     events.AlertToolPaused,
		Severity: events.Critical,
		Tool:     s.circuit().Tool,
		Figures:  map[string]events.Number{"spared_calls": events.Count(p.Spared)},
	}
	state := "is paused"
	if p.Shadow {
		state = p.verb("paused")
	}
	alert.Summary = fmt.Sprintf("Tool %s %s: %s. So far %s %s.", s.circuitName(), state, strings.TrimSuffix(p.Cause, "."), some(p.Spared, "call"), p.verb("spared"))
	if p.Shadow || s.circuit().ByHand() { // nobody need be woken
		alert.Severity = events.Warning
	}
	if !s.circuit().ByHand() {
		alert.Figures["failing_sessions"] = events.Count(p.Evidence.Failing)
		alert.Figures["errors"] = events.Count(p.Evidence.Count)
		alert.Figures["calls"] = events.Count(events.Sum(p.Evidence.Count, p.Evidence.OK))
	}
	return reading{alert: alert}
}

// StopsKey is the key of one of Output.Stops in their topic.
func StopsKey(c *events.Command) []byte {
	if c.Scope == events.ScopeTool {
		return c.Circuit().RecordKey()
	}
	return c.Account().RecordKey()
}
