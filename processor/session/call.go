package session

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	pollingMillis = 10_000 // the average pace from which repeats are polling
	retryMillis   = 60_000 // how long after a block a call may try again
	// After this many tool steps with no result at all, the runtime has stopped reporting
	// them (it may report only errors), and a new call is progress again.
	silentSteps = 3
)

// call is one identity of call, and its streak.
type call struct {
	hash, tool uint64
	step, at   int64 // of its latest issue
	streak     int64
	since      int64 // when the streak began
	failing    int64 // issues since it last succeeded

	succeeded bool // last time
	waiting   bool // for the result of its latest issue
	unjudged  bool // its latest issue came before the previous result
	retrying  bool // its latest issue is the uncounted try after a block
	failures
	refusals
}

type failures struct {
	errorHash uint64
	errors    int64 // times in a row that the call gave that error
	errorStep int64
}

type refusals struct {
	blocked          marks
	blockedAt        int64
	loose, respelled uint64 // the call's hash without case or space, once blocked; the spelling given a try
	respelledStep    int64
}

// toolError counts the steps since progress in which one tool gave one error.
type toolError struct {
	tool, hash  uint64
	steps, step int64
	blocked     marks
	blockedAt   int64
	retryStep   int64
}

// issue is the tool call at hand.
type issue struct {
	agent      *agent
	step       *step
	ordinal    int64
	rules      *[policy.Rules]policy.Ladder
	tool, hash uint64
	exempt     bool
	keyed      bool // its identity comes from a loop_key
}

func (f *Folder) call(a *agent, current *step, ordinal int64) {
	is := f.identify(a, current, ordinal)
	if f.settings.Strict {
		f.strictCall(is)
		f.expect(is, 0, false)
		return
	}
	if current.mark(hasCall) {
		a.unanswered++
	}
	blind := !f.s.reportsResults || f.e.CallID == ""
	if is.exempt || f.identity == nil {
		f.anonymousCall(is, blind)
		return
	}

	c, respelled := f.findCall(is)
	if c.step != ordinal {
		c.begin(ordinal, f.at, blind)
	}
	if (blind || a.unanswered > silentSteps) && !respelled && a.firstTime(is.hash) {
		a.progress(ordinal)
		c = &a.calls[len(a.calls)-1]
	}
	f.out.Streak = int(c.streak)
	if respelled && !is.keyed && c.respelled == 0 {
		c.respelled, c.respelledStep = is.hash, ordinal
	}

	if !c.retrying {
		polling := c.succeeded && c.streak > 1 && f.at-c.since >= (c.streak-1)*pollingMillis
		trying := respelled && c.respelled == is.hash && c.respelledStep == ordinal
		var worst *toolError
		if !c.unjudged && !trying {
			f.judgeRepeats(is, c, polling && !blind, blind)
			worst = f.judgeSameError(is)
			if c.errors > 0 {
				f.judge(is, policy.Futile, counting(c.errors, c.errorStep, ordinal), &c.blocked)
			}
		}
		if !polling && !trying {
			f.judgeStall(is)
		}
		if f.refuse(is, c, worst) {
			f.expect(is, c.hash, false)
			return
		}
	}
	c.waiting = f.e.CallID != ""
	f.expect(is, c.hash, c.retrying)
}

// anonymousCall handles a call that is exempt or has no arguments, and so is never a repeat.
func (f *Folder) anonymousCall(is issue, blind bool) {
	if (blind || is.agent.unanswered > silentSteps) && (f.identity == nil || is.agent.firstTime(is.hash)) {
		is.agent.progress(is.ordinal)
	}
	if !is.exempt {
		worst := f.judgeSameError(is)
		f.judgeStall(is)
		f.refuse(is, nil, worst)
	}
	f.expect(is, is.hash, is.exempt)
}

func (f *Folder) identify(a *agent, current *step, ordinal int64) issue {
	e := f.e
	tool := f.settings.Tool(e.Tool)
	is := issue{agent: a, step: current, ordinal: ordinal, rules: &tool.Rules, tool: xxhash.Sum64String(e.Tool),
		exempt: tool.Exempt || e.LoopKey.Kind() == 'f'}
	switch kind := e.LoopKey.Kind(); {
	case len(e.LoopKey) > 0 && kind != 'f' && kind != 't':
		f.canonical = events.Canonical(f.canonical, e.LoopKey)
		f.identity, is.keyed = f.canonical, true
	case len(e.Arguments) > 0:
		f.canonical = events.Canonical(f.canonical, e.Arguments)
		if f.identity = f.canonical; tool.LoopKey != nil {
			f.identity, is.keyed = tool.LoopKey.Identity(f.canonical), true
		}
	default:
		return is
	}
	is.hash = mix(is.tool, xxhash.Sum64(f.identity))
	return is
}

// findCall returns the call's entry, or that of a blocked call of which it is a respelling.
// Either is moved to the end of the table.
func (f *Folder) findCall(is issue) (c *call, respelled bool) {
	a := is.agent
	own := a.findCall(is.hash)
	if own < 0 || a.calls[own].loose == 0 {
		var loose uint64
		for i := range a.calls {
			if blocked := &a.calls[i]; blocked.loose != 0 && blocked.tool == is.tool {
				if loose == 0 {
					loose = f.looseHash()
				}
				if blocked.loose == loose {
					return touch(a.calls, i), true
				}
			}
		}
	}
	if own >= 0 {
		return touch(a.calls, own), false
	}
	a.calls = push(a.calls, call{hash: is.hash, tool: is.tool}, keepCalls)
	return &a.calls[len(a.calls)-1], false
}

func (a *agent) findCall(hash uint64) int {
	for i := len(a.calls) - 1; i >= 0; i-- {
		if a.calls[i].hash == hash {
			return i
		}
	}
	return -1
}

// looseHash hashes the identity without letter case or white space.
func (f *Folder) looseHash() uint64 {
	f.loose = f.loose[:0]
	for text := f.identity; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		if r == '\\' { // canonical JSON escapes the white space that is not a space
			if size = 2; text[1] != 'n' && text[1] != 'r' && text[1] != 't' && text[1] != 'f' {
				f.loose = append(f.loose, text[:2]...)
			}
		} else if !unicode.IsSpace(r) {
			f.loose = utf8.AppendRune(f.loose, unicode.ToLower(r))
		}
		text = text[size:]
	}
	return xxhash.Sum64(f.loose)
}

// begin notes the call's first issue in a step.
func (c *call) begin(ordinal, at int64, blind bool) {
	if ordinal < c.step {
		return // a late copy from an earlier step
	}
	c.step, c.at = ordinal, at
	c.unjudged = c.waiting && !blind
	c.retrying = !c.unjudged && dueForRetry(&c.blockedAt, at)
	if c.unjudged || c.retrying {
		return
	}
	if c.streak == 0 {
		c.since = at
	}
	c.streak++
	c.failing++
}

func dueForRetry(blockedAt *int64, at int64) bool {
	due := *blockedAt != 0 && at-*blockedAt >= retryMillis
	if due {
		*blockedAt = 0
	}
	return due
}

// expect notes a call whose result may follow.
func (f *Folder) expect(is issue, hash uint64, uncounted bool) {
	if f.e.CallID == "" {
		return
	}
	p := pending{id: xxhash.Sum64String(f.e.CallID), agent: agentHash(is.agent.id), call: hash, tool: f.e.Tool, step: is.ordinal, uncounted: uncounted}
	s := f.s
	s.pending = slices.DeleteFunc(s.pending, func(old pending) bool { return old.id == p.id && old.agent == p.agent })
	s.pending = push(s.pending, p, keepPending)
}
