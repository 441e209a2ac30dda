package replay

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks/report"
)

// Keep says whose timelines a replay keeps.
type Keep int

const (
	KeepNone  Keep = iota
	KeepFirst      // enough for a history that turns out to hold one session
	KeepAll
)

// Options says how to fold a history. The zero value uses the recorded policies.
type Options struct {
	Filter
	// Policy replaces the recorded policies. A plain file records none, and gets the default.
	Policy *policy.Policy
	// Compare folds each session under the recorded policies too, for Result.Changes.
	// Baseline, if set, stands in for them.
	Compare  bool
	Baseline *policy.Policy
	// Suggest gathers the evidence for Result.Suggestion.
	Suggest bool

	Timelines Keep
	// Content puts the start of each call's arguments and output in the timelines.
	Content bool

	// Control, if set, receives each control record in the range, with the entry that caused it.
	Control func(events.Control, *Entry) error
	// Now is the time past which an event in a file cannot move its session's clock.
	Now time.Time
	Log hclog.Logger
}

// Result is a folded history. Close it.
type Result struct {
	options  Options
	fallback *policy.Policy
	folder   session.Folder
	key      []byte

	sessions  *table[tracked]
	moments   *table[report.Moment]
	evidence  *evidence
	tools     map[string]*report.Tool
	policies  []string // digests, in order of first use
	firstSeen bool
}

// tracked is all that replay keeps for one session.
type tracked struct {
	Run      run
	Baseline *run
	InRange  bool
	Failed   bool // by its transcript's own account

	// In a file, Clock is the greatest of the session's times so far, and Last the latest.
	Clock, Last int64

	Kept    bool
	Moments int
	Skipped int
}

// Fold replays a history.
func Fold(ctx context.Context, history History, options Options) (*Result, error) {
	r := newResult(options)
	if err := history(ctx, r.fold); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newResult(options Options) *Result {
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	options.Now = cmp.Or(options.Now, time.Now())
	r := &Result{
		options: options, fallback: policy.Default(), tools: map[string]*report.Tool{},
		sessions: newTable[tracked](options.Log), moments: newTable[report.Moment](options.Log),
	}
	r.sessions.packedRoom = packedBytes
	if options.Suggest {
		r.evidence = newEvidence(options.Log)
	}
	return r
}

// Close removes the temporary stores.
func (r *Result) Close() {
	r.sessions.close()
	r.moments.close()
	if r.evidence != nil {
		r.evidence.trails.close()
	}
}

// eventBytes is about how much one event adds to a session's state, until its tables are full.
const eventBytes = 160

func (r *Result) fold(e *Entry) error {
	o := &r.options
	tenant, id := e.Session()
	if !o.picks(tenant, id) {
		return nil
	}
	r.key = session.Key(r.key[:0], tenant, id)
	growth := eventBytes
	if o.Compare {
		growth *= 3
	}
	t, isNew, err := r.sessions.edit(r.key, growth)
	if err != nil {
		return err
	}
	if isNew {
		t.Run.Session = report.Session{Tenant: tenant, ID: id, Partial: e.Partial}
		if o.Compare {
			t.Baseline = &run{Session: t.Run.Session}
		}
		t.Kept, r.firstSeen = o.Timelines == KeepAll || o.Timelines == KeepFirst && !r.firstSeen, true
	}
	clock := cmp.Or(e.Clock, t.tick(e.Event, o.Now))
	if o.after(clock) {
		return nil
	}
	inRange := !e.LeadIn && !o.before(clock)
	t.InRange = t.InRange || inRange
	t.Failed = t.Failed || e.Label.Success != nil && !*e.Label.Success

	if t.Baseline != nil {
		t.Baseline.fold(&r.folder, cmp.Or(o.Baseline, e.Policy, r.fallback), e, clock)
	}
	p := cmp.Or(o.Policy, e.Policy, r.fallback)
	out := t.Run.fold(&r.folder, p, e, clock)
	if !out.Repeat {
		if err := r.observe(t, e, out, inRange); err != nil {
			return err
		}
	}
	if inRange {
		r.notePolicy(p)
		return r.announce(e, out)
	}
	return nil
}

// tick moves the clock of a session in a file, and gives an event with no time the last one.
// A live processor takes its clock from the broker, so there too a wrong date expires nothing.
func (t *tracked) tick(e *events.Event, now time.Time) int64 {
	const skew = 24 * time.Hour
	switch {
	case e == nil:
	case e.Time.IsZero() && t.Last != 0:
		e.Time = time.UnixMilli(t.Last).UTC()
	case !e.Time.IsZero() && e.Time.Before(now.Add(skew)):
		t.Last = e.Time.UnixMilli()
		t.Clock = max(t.Clock, t.Last)
	}
	return t.Clock
}

func (r *Result) observe(t *tracked, e *Entry, out *session.Output, inRange bool) error {
	if e.Event != nil && inRange {
		r.countTool(e.Event, out)
	}
	if e.Event != nil && r.evidence != nil {
		if err := r.evidence.add(r.key, e.Event, out); err != nil {
			return err
		}
	}
	if t.Kept {
		return r.keep(t, e, out)
	}
	return nil
}

func (r *Result) announce(e *Entry, out *session.Output) error {
	for i := 0; i < len(out.Commands) && r.options.Control != nil; i++ {
		if err := r.options.Control(events.Control{Command: &out.Commands[i]}, e); err != nil {
			return err
		}
	}
	return nil
}

// Sessions calls fn with the totals of each session in the range, by tenant and id.
func (r *Result) Sessions(fn func(*report.Session) error) error {
	return r.each(func(t *tracked) error { return fn(new(t.Run.summary())) })
}

func (r *Result) each(fn func(*tracked) error) error {
	return r.sessions.each(func(t *tracked) error {
		if !t.InRange {
			return nil
		}
		return fn(t)
	})
}
