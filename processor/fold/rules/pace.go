package rules

import (
	"bytes"
	"slices"
)

const (
	// pollingMillis is the average pace from which repeats are polling.
	pollingMillis = 10_000
	// waitMillis is how long a call must take to pass for a wait.
	waitMillis = 5_000
)

// pace tells an agent that waits from one whose model is slow.
type pace struct {
	roundAt  int64
	gap      int64 // between the last two rounds
	pausedAt int64 // when it last went on after twice its previous gap
}

func (p *pace) beginRound(at int64) {
	gap := at - p.roundAt
	if p.roundAt == 0 {
		gap = 0
	}
	if gap >= pollingMillis && gap >= 2*p.gap {
		p.pausedAt = at
	}
	p.roundAt = at
	p.gap = gap
}

// putBack takes back what a fast clock made look like a pause.
func (p *pace) putBack(now int64) {
	if p.roundAt > now {
		*p = pace{roundAt: now}
	}
}

// polls reports whether a streak is slow enough, and alone enough, to be polling.
func (m *Memory) polls(s *streak, at int64) bool {
	slow := s.length > 1 && at-s.since >= (s.length-1)*pollingMillis
	return slow && s.succeeded && !s.refusedWhileQuick && m.shapedLikePolling(s)
}

// shapedLikePolling reports whether this call, alone or in turn with a wait, is nearly all that the
// agent has done since its last progress. It reads no pace, so a cycle is one at any speed.
func (m *Memory) shapedLikePolling(s *streak) bool {
	var partner int64
	for i := range m.streaks {
		other := &m.streaks[i]
		oneIsAWait := s.sleeps || other.sleeps || s.slow != other.slow
		if other != s && oneIsAWait {
			partner = max(partner, other.rounds)
		}
	}
	return 4*(s.rounds+partner) > 3*(m.rounds.count-m.progressRound)
}

// speaksOfWaiting reports whether a word of a call's name or arguments begins like a wait.
func speaksOfWaiting(name string, identity []byte) bool {
	text := bytes.ToLower(slices.Concat([]byte(name), []byte(" "), identity))
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r < 'a' || r > 'z' }) {
		for _, verb := range [...]string{"sleep", "wait", "pause", "delay"} {
			if bytes.HasPrefix(word, []byte(verb)) {
				return true
			}
		}
	}
	return false
}
