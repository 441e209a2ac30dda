package rules

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// After this many steps whose calls ran and brought no result at all, the runtime has stopped
// reporting results (it may report only errors), and a new call is progress again.
const silentSteps = 3

// Call is a tool call, as the policy reads it.
type Call struct {
	Step     int64
	Tool     string
	Identity []byte // canonical JSON, or nil if it has no arguments
	Size     int    // of its arguments, in bytes
	Exempt   bool
	Keyed    bool // its identity comes from a loop_key
	HasID    bool // so that a result can follow
	Roles    Roles
}

// A Ticket is what the rules need to know of a call when its result comes.
type Ticket struct {
	Step int64
	Call uint64 // the hash of its tool and identity, or 0
	// Ambiguous says that another call of its step has its id, so a result may be that one's.
	Ambiguous bool

	round     int64
	size      int64
	exempt    bool
	uncounted bool
	polling   bool
	expected  bool
	browsing  bool
}

// Walk codes the ticket.
func (t *Ticket) Walk(c *codec.Codec) {
	c.Hashes(&t.Call)
	c.Ints(&t.Step, &t.round, &t.size)
	c.Bools(&t.exempt, &t.uncounted, &t.polling, &t.expected, &t.browsing, &t.Ambiguous)
}

// Call counts a tool call. Admit or Refuse must follow.
func (w *Watcher) Call(c Call) {
	c.Identity = w.memory.identityOf(&c)
	w.describe(c)
	in := &w.input
	silent := in.blind || w.memory.unanswered.with(c.Step) > silentSteps
	if !c.Exempt && c.Identity != nil {
		w.identifiedCall(c, silent)
		return
	}
	// Such a call is never a repeat.
	if silent && (c.Identity == nil || w.firstTime(in.call)) {
		w.presumeProgress()
	}
	if c.Exempt {
		in.uncounted = true
		w.show(excused)
	} else {
		w.show(called)
	}
}

func (w *Watcher) describe(c Call) {
	memory := w.memory
	in := &w.input
	if !c.Exempt && c.Step > memory.rounds.latest {
		memory.rounds.add(c.Step)
		if in.late { // so the round is taken to be as long as the last
			in.at += memory.pace.gap
		}
		memory.pace.beginRound(in.at)
	}
	in.step = c.Step
	in.round = memory.rounds.count
	in.name = c.Tool
	in.tool = xxhash.Sum64String(c.Tool)
	in.identity = c.Identity
	in.exempt = c.Exempt
	in.blind = !memory.reportsResults || !c.HasID
	in.pausedAt = memory.pace.pausedAt
	if c.Identity != nil {
		in.call = table.Mix(in.tool, xxhash.Sum64(c.Identity))
	}
}

// presumeProgress takes a new call for progress, where no result will tell.
func (w *Watcher) presumeProgress() {
	in := &w.input
	w.progress(in.step, in.round, w.memory.seen.forgotten.Has(in.call))
}

func (w *Watcher) identifiedCall(c Call, silent bool) {
	memory := w.memory
	in := &w.input
	s, respelled := w.streakAtHand()
	previousStep := s.step
	if c.Step > s.step {
		w.issue(s)
	}
	if s.rounds > 1 || memory.rolesMatter {
		in.role = c.Roles.Role()
	}
	// Where results used to come, a call that is already a repeat is not new, though it was never noted as seen.
	couldBeNew := !respelled && (in.blind || s.rounds <= 1)
	if silent && couldBeNew && w.firstTime(in.call) {
		w.presumeProgress()
		s = memory.ownStreak(in.call, in.tool)
	}
	if respelled && !c.Keyed && s.respelled == 0 {
		s.respelled = in.call
		s.respelledStep = c.Step
	}
	respellingTry := respelled && s.respelled == in.call && s.respelledStep == c.Step

	w.Streak = s.length
	in.call = s.call
	in.streak = s
	in.outstanding = s.outstanding
	in.uncounted = s.retrying
	onPurpose := w.repeatsOnPurpose(s, previousStep)
	pacedLikePolling := !in.blind && memory.polls(s, in.at)
	in.polling = onPurpose || pacedLikePolling
	hasRepeatingRole := in.role == Poll || in.role == Wait
	pollsByWaiting := in.polling && s.sleeps
	in.expected = onPurpose || hasRepeatingRole || pollsByWaiting
	lastRoundRefused := memory.refusedRound > 0 && memory.refusedRound == in.round-1
	in.changedCourse = lastRoundRefused && !s.wasRefused()
	if s.retrying || respellingTry {
		w.show(excused)
	} else {
		w.show(called)
	}
}

// issue notes a call's first issue in a step.
func (w *Watcher) issue(s *streak) {
	in := &w.input
	s.step = in.step
	s.at = in.at
	s.rounds++
	if s.rounds == 2 || w.memory.inherited { // only a repeat can be polling
		s.sleeps = speaksOfWaiting(in.name, in.identity)
	}
	s.outstanding = s.waiting && !in.blind
	repeatsOnlyThis := in.aMinuteSince(s.blockedAt) && w.memory.shapedLikePolling(s)
	dueAgain := in.waitedSince(s.blockedAt) || repeatsOnlyThis
	s.retrying = dueAgain && !s.outstanding
	if s.retrying {
		s.blockedAt = 0
		s.refusedWhileQuick = false
	}
	if s.outstanding || s.retrying {
		return
	}
	if s.length == 0 {
		s.since = in.at
	}
	s.length++
	s.failing++
}

// Admit notes that the call at hand may run.
func (w *Watcher) Admit(c Call) Ticket {
	w.memory.unanswered.add(c.Step)
	if s := w.input.streak; s != nil {
		s.waiting = c.HasID
	}
	return w.ticket(c)
}

// Refuse counts the call at hand as if it had run and done no better. No result is missed from it,
// but a runtime that does not obey may send one.
func (w *Watcher) Refuse(c Call, e Enforcement) Ticket {
	in := &w.input
	w.memory.refusedRound = in.round
	if s := in.streak; s != nil {
		s.blockedAt = in.at
		s.loose = w.looseHash()
		s.refusedWhileQuick = !in.polling
	}
	in.enforcement = e
	w.show(refused)
	return w.ticket(c)
}

func (w *Watcher) ticket(c Call) Ticket {
	in := &w.input
	return Ticket{
		Step:      c.Step,
		Call:      in.call,
		round:     in.round,
		size:      int64(c.Size),
		exempt:    c.Exempt,
		uncounted: in.uncounted,
		polling:   in.polling,
		expected:  in.expected,
		browsing:  in.role == Browse,
	}
}

// StrictCall is Call for strict mode, which has one count, on the rungs of the first rule: the
// consecutive steps of this tool that held this call.
func (w *Watcher) StrictCall(c Call) Ticket {
	if c.Exempt {
		return Ticket{Step: c.Step}
	}
	memory := w.memory
	tool := xxhash.Sum64String(c.Tool)
	var latest int64
	for i := range memory.streaks {
		if memory.streaks[i].tool == tool {
			latest = max(latest, memory.streaks[i].step)
		}
	}
	if latest < c.Step {
		memory.streaks = slices.DeleteFunc(memory.streaks, func(s streak) bool { return s.tool == tool && s.step < latest })
	}
	call := table.Mix(tool, uint64(c.Step)) // without arguments it is like no other call
	if c.Identity != nil {
		call = table.Mix(tool, xxhash.Sum64(c.Identity))
	}
	s := memory.ownStreak(call, tool)
	if s.step < c.Step {
		s.step = c.Step
		s.length++
	}
	w.Streak = s.length
	w.Counts[0] = Count{N: s.length, Blocked: &s.blocked}
	return Ticket{Step: c.Step}
}
