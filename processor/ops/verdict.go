package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay"
)

// A Verdict is a person's word on whether a rule was right to block or stop a session.
type Verdict struct {
	// Number is its action's.
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	SessionName
	session.Finding
	By  string `json:"by,omitzero"`
	Why string `json:"why,omitzero"`

	within replay.Range
}

func verdictOf(number int64, e *admin.Entry) Verdict {
	return Verdict{
		Number:      number,
		Time:        e.Time,
		SessionName: Names(e.Sessions)[0],
		Finding:     *e.Finding,
		By:          e.By,
		Why:         e.Why,
		within:      replay.Range{From: e.Offsets[0], To: e.Offsets[1]},
	}
}

// Reason is the usual reason for applying the verdict's proposal.
func (v Verdict) Reason() string { return fmt.Sprintf("verdict %d: not a loop", v.Number) }

// A Judgement asks for a verdict to be recorded. Its Rule and Tool, if set, say on which of the session's alarms.
type Judgement struct {
	session.Finding
	// Stops are the ids of the only stops that a false alarm may lift. Nil sets no such limit.
	Stops []string
}

func (j *Judgement) fits(rule, tool string) bool {
	return (j.Rule == "" || j.Rule == rule) && (j.Tool == "" || j.Tool == tool)
}

// MayHaveLooped reports whether a rule may have blocked or stopped the session, or would have.
func (s *Session) MayHaveLooped() bool {
	caught := s.Latest.Reason == events.DoomLoop && s.Latest.Action != events.Observe
	return caught || s.Blocks > 0 || slices.ContainsFunc(s.Stops, func(stop session.Stop) bool { return stop.Reason == events.DoomLoop })
}

// Alarm finds what a judgement is about: a stop in force for a loop, or else the latest block or stop
// that a rule gave. It returns the stops that came of it too.
func (s *Service) Alarm(ctx context.Context, found *Session, j Judgement) (alarm session.Finding, stops []session.Stop, err error) {
	for _, stop := range found.Stops {
		if stop.Reason == events.DoomLoop && j.fits(stop.Rule, stop.Tool) {
			j.Rule = stop.Rule
			j.Tool = stop.Tool
			stops = append(stops, stop)
		}
	}
	if stops != nil {
		return j.Finding, stops, nil
	}
	if c := found.Latest; c.Reason == events.DoomLoop && c.Action != events.Observe && j.fits(c.Rule, c.Tool) {
		return session.Finding{Loop: j.Loop, Rule: c.Rule, Tool: c.Tool}, nil, nil
	}
	within, err := s.Locate(ctx, found)
	if err != nil {
		return alarm, nil, err
	}
	history, err := s.sessionHistory(ctx, SessionName{Tenant: found.Tenant, ID: found.ID}, within)
	if err != nil {
		return alarm, nil, err
	}
	earlier, err := replay.LastAlarm(ctx, history, j.Rule, j.Tool)
	if earlier == nil {
		return alarm, nil, cmp.Or(err, refuse(ErrNotFound, "this session has no such block or stop for a loop; for a cap's or an operator's stop, use resume"))
	}
	earlier.Loop = j.Loop
	return *earlier, nil, nil
}

func (s *Service) sessionHistory(ctx context.Context, name SessionName, within replay.Range) (replay.History, error) {
	topic, err := replay.OpenSession(ctx, s.cluster, s.admin, replay.Filter{Tenant: name.Tenant, Session: name.ID}, within)
	if err != nil {
		return nil, err
	}
	return replay.OneSession(topic.History, name.Tenant, name.ID), nil
}

// Judge records a verdict. For a false alarm it also lets the session go on: it lifts the stops that
// came of the alarm, and no others.
func (s *Service) Judge(ctx context.Context, actor Actor, tenant, id string, j Judgement) (Verdict, *Session, error) {
	if err := errors.Join(actor.check(), checkNames(j.Rule, j.Tool)); err != nil {
		return Verdict{}, nil, err
	}
	s.CatchUp(ctx)
	found, err := s.Session(ctx, tenant, id)
	if err != nil {
		return Verdict{}, nil, err
	}
	alarm, stops, err := s.Alarm(ctx, found, j)
	if err != nil {
		return Verdict{}, nil, err
	}
	within, err := s.Locate(ctx, found)
	if err != nil {
		return Verdict{}, nil, err
	}
	lifted := &session.Selection{}
	for _, stop := range stops {
		if !j.Loop && (j.Stops == nil || slices.Contains(j.Stops, stop.ID)) {
			lifted.Stops = append(lifted.Stops, stop.ID)
		}
	}
	recorded, err := s.record(ctx, actor, admin.Entry{
		Kind:     admin.Verdict,
		Sessions: []admin.Session{{Tenant: found.Tenant, ID: found.ID, Only: lifted}},
		Tool:     alarm.Tool,
		Finding:  &alarm,
		Offsets:  [2]int64{within.From, within.To},
	})
	if err != nil {
		return Verdict{}, nil, err
	}
	return verdictOf(s.admin.Number(recorded), recorded), s.after(ctx, found), nil
}

// Verdict returns one of a tenant's verdicts or, if the tenant is empty, of any.
func (s *Service) Verdict(ctx context.Context, tenant string, number int64) (Verdict, error) {
	e, err := s.action(ctx, number)
	if err != nil {
		return Verdict{}, err
	}
	if e == nil || e.Kind != admin.Verdict || tenant != "" && e.Sessions[0].Tenant != tenant {
		return Verdict{}, refuse(ErrNotFound, "there is no verdict with the number %d", number)
	}
	return verdictOf(number, e), nil
}

// action returns the entry that has a number, or nil.
func (s *Service) action(ctx context.Context, number int64) (*admin.Entry, error) {
	err := s.admin.Sync(ctx)
	if entries := s.admin.Entries(); err == nil && number >= 1 && number <= int64(len(entries)) {
		return entries[number-1], nil
	}
	return nil, err
}

// Precision is how often people found a rule right.
type Precision struct {
	Rule        string  `json:"rule"`
	Loops       int64   `json:"loops"`
	FalseAlarms int64   `json:"false_alarms"`
	Precision   float64 `json:"precision"`
}

// Judged counts the rule's alarms that have a verdict.
func (p Precision) Judged() int64 { return p.Loops + p.FalseAlarms }

// Verdicts sums up what people have said.
type Verdicts struct {
	// Rules has the least precise first, and Latest up to DefaultLimit verdicts, newest first.
	Rules  []Precision `json:"rules"`
	Latest []Verdict   `json:"verdicts"`
}

// Verdicts covers a tenant or, if that is empty, all. Of those on one session, rule and tool, only the latest counts.
func (s *Service) Verdicts(ctx context.Context, tenant string) (all Verdicts, err error) {
	if err := s.admin.Sync(ctx); err != nil {
		return all, err
	}
	judged := map[[4]string]bool{}
	byRule := map[string]Precision{}
	for i, e := range slices.Backward(s.admin.Entries()) {
		if e.Kind != admin.Verdict {
			continue
		}
		v := verdictOf(int64(i+1), e)
		alarm := [4]string{v.Tenant, v.ID, v.Rule, v.Tool}
		if judged[alarm] || tenant != "" && v.Tenant != tenant {
			continue
		}
		judged[alarm] = true
		byRule[v.Rule] = byRule[v.Rule].with(v)
		if len(all.Latest) < DefaultLimit {
			all.Latest = append(all.Latest, v)
		}
	}
	all.Rules = slices.SortedFunc(maps.Values(byRule), func(a, b Precision) int {
		return cmp.Or(cmp.Compare(a.Precision, b.Precision), cmp.Compare(a.Rule, b.Rule))
	})
	return all, nil
}

func (p Precision) with(v Verdict) Precision {
	p.Rule = v.Rule
	if v.Loop {
		p.Loops++
	} else {
		p.FalseAlarms++
	}
	p.Precision = float64(p.Loops) / float64(p.Judged())
	return p
}
