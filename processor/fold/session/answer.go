package session

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

// answer is what an awaited event was told, kept so that a repeat is told the same.
type answer struct {
	id uint64
	verdict
	at     int64
	policy string
	series int64 // of its command's id
}

func (f *Folder) remember(id uint64) {
	s := f.s
	limit := s.keep(keepIDs, idsPerSubAgent)
	if s.ids.Len() == limit && len(s.answers) > 0 && s.answers[0].id == s.ids.At(0) {
		s.answers = s.answers[1:]
	}
	s.ids.Push(id, limit)
	if !f.e.Await {
		return
	}
	v := f.verdicts[rules.Enforced]
	if v.action == none {
		v = f.verdicts[rules.Shadow]
	}
	v.why = "" // up to 1 KiB for each answer; the stop in force has it
	given := answer{id: id, verdict: v, at: f.at, policy: f.policy.Digest, series: s.naming.series}
	table.Push(&s.answers, given, s.keep(keepAnswers, answersPerSubAgent))
}

func (f *Folder) answerAgain(id uint64) {
	if !f.e.Await {
		return
	}
	s := f.s
	stop := s.stop
	if a := s.roster.find(f.e.AgentID); a != nil {
		stop = s.stopOn(a)
	}
	// A first copy that was not awaited left no answer. It still must not pass a stop.
	given := answer{verdict: verdict{action: allow, scope: f.allowScope()}, at: f.at, policy: f.policy.Digest, series: s.naming.series}
	if i := slices.IndexFunc(s.answers, func(a answer) bool { return a.id == id }); i >= 0 {
		given = s.answers[i]
	} else if stop != nil {
		given.verdict = stop.verdict
	}
	if stop != nil && given.by != "" && given.reason == events.Operator {
		given.why = stop.why
	}
	if f.e.Type == events.ToolCall {
		f.identify()
	}
	c := f.command(&given.verdict, f.e.AgentID, given.series)
	c.Time = timeOf(given.at)
	c.Policy = given.policy
	f.out.Commands = append(f.out.Commands, c)
}

// answerPing tells an awaited event whether a stop is in force. It changes nothing, so that a ping
// keeps no session alive, and makes none.
func (f *Folder) answerPing() {
	if !f.e.Await {
		return
	}
	if f.s.Expired(f.clock) {
		f.s = new(f.s.nextLife(f.clock))
	}
	a := f.s.roster.find(f.e.AgentID)
	if a == nil {
		a = &agent{}
	}
	v := verdict{action: allow, scope: f.allowScope()}
	for _, l := range [...]*stopInForce{a.stop, f.s.stop} {
		if l != nil && (l.until == 0 || f.clock < l.until) {
			v = l.reminder(a)
		}
	}
	f.out.Commands = append(f.out.Commands, f.command(&v, f.e.AgentID, f.s.naming.series))
}
