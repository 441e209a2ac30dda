package rules

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// streak is one identity of call, and its issues since the last progress.
type streak struct {
	call, tool uint64
	step, at   int64 // of its latest issue
	length     int64 // a new error starts it again
	since      int64 // when it began
	failing    int64 // issues since it last succeeded
	rounds     int64 // in which it was issued, whatever came of it

	succeeded   bool // last time
	waiting     bool // for the result of its latest issue
	outstanding bool // its latest issue came before the previous result
	retrying    bool // its latest issue is the uncounted try after a block
	sleeps      bool // its name or arguments say that it is a wait
	slow        bool // its last result was long in coming
	refusals
}

type refusals struct {
	blocked           Marks
	blockedAt         int64
	loose             uint64 // the call's hash without case or space, once it has been refused
	respelled         uint64 // the spelling that was given a try
	respelledStep     int64
	refusedWhileQuick bool // it was not polling when refused, and slowing down does not undo that
}

func (s *streak) wasRefused() bool { return s != nil && s.loose != 0 }

// restart begins the streak again from the call's latest issue.
func (s *streak) restart() {
	s.length = min(s.length, 1)
	s.failing = min(s.failing, 1)
	s.since = s.at
	s.refusals = refusals{}
}

func (m *Memory) endStreaks(progressStep int64) {
	kept := m.streaks[:0]
	for i := range m.streaks {
		s := &m.streaks[i]
		s.restart()
		if s.step < progressStep {
			s.length = 0
		}
		s.rounds = s.length
		if s.length > 0 || s.waiting {
			kept = append(kept, *s)
		}
	}
	m.streaks = kept
}

// endHarmlessStreaks is for an agent that has looked again at something it had seen. That is no
// progress, but neither is it a reason to hold other calls that work to their short ladder.
func (m *Memory) endHarmlessStreaks(except *streak, step int64) {
	for i := range m.streaks {
		s := &m.streaks[i]
		if s != except && s.succeeded && s.step < step && !s.wasRefused() {
			s.length = 0
		}
	}
}

func (m *Memory) findStreak(call uint64) int {
	for i := len(m.streaks) - 1; i >= 0; i-- {
		if m.streaks[i].call == call {
			return i
		}
	}
	return -1
}

// ownStreak returns the call's entry, moved to the end of the table.
func (m *Memory) ownStreak(call, tool uint64) *streak {
	i := m.findStreak(call)
	if i >= 0 {
		return table.Touch(m.streaks, i)
	}
	return table.Push(&m.streaks, streak{call: call, tool: tool}, keepStreaks)
}

// streakAtHand returns the entry of the call at hand, or that of a refused call of which it is a respelling.
func (w *Watcher) streakAtHand() (s *streak, respelled bool) {
	m := w.memory
	tool := w.input.tool
	refusedOfTool := func(s streak) bool { return s.loose != 0 && s.tool == tool }
	own := m.findStreak(w.input.call)
	if (own < 0 || !m.streaks[own].wasRefused()) && slices.ContainsFunc(m.streaks, refusedOfTool) {
		loose := w.looseHash()
		i := slices.IndexFunc(m.streaks, func(s streak) bool { return s.loose == loose && s.tool == tool })
		if i >= 0 {
			return table.Touch(m.streaks, i), true
		}
	}
	return m.ownStreak(w.input.call, tool), false
}

// looseHash hashes the identity of the call at hand without letter case or white space.
func (w *Watcher) looseHash() uint64 {
	w.loose = w.loose[:0]
	for text := w.input.identity; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\\': // canonical JSON escapes the white space that is not a space
			size = 2
			if text[1] != 'n' && text[1] != 'r' && text[1] != 't' && text[1] != 'f' {
				w.loose = append(w.loose, text[:2]...)
			}
		case !unicode.IsSpace(r):
			w.loose = utf8.AppendRune(w.loose, unicode.ToLower(r))
		}
		text = text[size:]
	}
	return xxhash.Sum64(w.loose)
}

func (s *streak) walk(c *codec.Codec) {
	c.Hashes(&s.call, &s.tool)
	age := s.at - s.since // nearly always 0
	c.Ints(&s.step, &s.at, &s.length, &age, &s.failing, &s.rounds)
	s.since = s.at - age
	refused := s.refusals != refusals{}
	c.Bools(&s.succeeded, &s.waiting, &s.outstanding, &s.retrying, &s.sleeps, &s.slow, &s.refusedWhileQuick, &refused)
	if refused {
		s.refusals.walk(c)
	} else {
		s.refusals = refusals{}
	}
}

func (r *refusals) walk(c *codec.Codec) {
	c.Hashes(&r.loose, &r.respelled)
	c.Ints(&r.blocked[Enforced], &r.blocked[Shadow], &r.blockedAt, &r.respelledStep)
}
