package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/processor/replay/report"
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
	// Audit, if set, receives each audit line in the range.
	Audit func(*report.AuditLine) error
	Log   hclog.Logger
}

// Result is a folded history. Close it.
type Result struct {
	options  Options
	fallback *policy.Policy
	repriced map[repricing]*policy.Policy
	now      time.Time // an event in a file cannot move its session's clock far past it
	folder   session.Folder
	key      []byte
	leaps    leaps

	sessions  *table[tracked]
	effects   *table[report.Effect]
	audit     *audit
	evidence  *evidence
	tools     map[string]*report.Tool
	keys      map[keyName]*keyCounts
	policies  []string // digests, in order of first use
	baselines []string
	firstSeen bool
}

// Fold replays a history.
func Fold(ctx context.Context, history History, options Options) (*Result, error) {
	r := newResult(options)
	err := history(ctx, r.take)
	if err == nil {
		err = r.foldAllLeaps()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newResult(options Options) *Result {
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	r := &Result{
		options:  options,
		fallback: policy.Default(),
		repriced: map[repricing]*policy.Policy{},
		now:      time.Now(),
		leaps:    leaps{bySession: map[string]*leap{}},
		tools:    map[string]*report.Tool{},
		keys:     map[keyName]*keyCounts{},
		sessions: newTable[tracked](options.Log),
		audit:    newAudit(options.Log),
		effects:  newTable[report.Effect](options.Log),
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
	r.effects.close()
	r.audit.byAccount.close()
	if r.evidence != nil {
		r.evidence.trails.close()
	}
}

// eventBytes is about how much one event adds to a session's state, until its tables are full.
const eventBytes = 160

// take folds an entry, unless its date must first be held against the next one's.
func (r *Result) take(e *Entry) error {
	if e.Audit != nil {
		return r.takeAudit(e)
	}
	tenant, id := e.Session()
	if !r.options.picks(tenant, id) {
		return nil
	}
	r.key = session.Key(r.key[:0], tenant, id)
	if waiting := r.leaps.bySession[string(r.key)]; waiting != nil {
		if waiting.goesOnWith(e) {
			return r.hold(waiting, e)
		}
		if err := r.foldLeap(waiting, e.fileTime()); err != nil {
			return err
		}
	}
	t, err := r.edit(e)
	if err != nil {
		return err
	}
	if at := e.fileTime(); t.Clock.leapsTo(at) {
		return r.hold(&leap{key: string(r.key), from: t.Clock.Now, to: at}, e)
	}
	return r.fold(t, e, t.tick(e, r.now))
}

// edit returns the session of an entry, whose key is r.key.
func (r *Result) edit(e *Entry) (*tracked, error) {
	growth := eventBytes
	if r.options.Compare || r.options.Suggest {
		growth *= 3
	}
	t, isNew, err := r.sessions.edit(r.key, growth)
	if err == nil && isNew {
		r.begin(t, e)
	}
	return t, err
}

func (r *Result) fold(t *tracked, e *Entry, clock int64) error {
	o := &r.options
	if o.after(clock) {
		return nil
	}
	inRange := !e.LeadIn && !o.before(clock)
	t.InRange = t.InRange || inRange
	t.learn(e)

	if t.Probe != nil && e.Event != nil {
		t.Probe.note(r.folder.Fold(r.evidence.unenforced, &t.Probe.State, e.Event, clock))
	}
	if t.Baseline != nil {
		baseline, err := r.policyFor(e, o.Baseline)
		if err != nil {
			return err
		}
		t.Baseline.fold(&r.folder, baseline, e, clock, e.AsRecorded && o.Baseline == nil)
		r.baselines = withDigest(r.baselines, baseline)
	}
	p, err := r.policyFor(e, o.Policy)
	if err != nil {
		return err
	}
	t.Stint.note(e, clock, p.Digest)
	out := t.Main.fold(&r.folder, p, e, clock, e.AsRecorded && o.Policy == nil)
	if !out.Repeat {
		if err := r.observe(t, e, out, inRange); err != nil {
			return err
		}
	}
	if !inRange {
		return nil
	}
	r.countCoverage(t.Main.Session.Tenant, out, p)
	r.policies = withDigest(r.policies, p)
	return r.announce(e, out)
}

func (r *Result) begin(t *tracked, first *Entry) {
	t.Main.Session.Tenant, t.Main.Session.ID = first.Session()
	t.Partial = first.Partial
	if r.options.Compare {
		t.Baseline = &simulation{Session: t.Main.Session}
	}
	if r.options.Suggest {
		t.Probe = &probe{}
	}
	t.Kept = r.options.Timelines == KeepAll || r.options.Timelines == KeepFirst && !r.firstSeen
	r.firstSeen = true
}

// policyFor returns the policy to fold an entry under. One that is given in place of the recorded
// one gets the recorded prices, since no policy changes what a model cost then.
func (r *Result) policyFor(e *Entry, given *policy.Policy) (*policy.Policy, error) {
	if given == nil || e.Policy == nil {
		return cmp.Or(given, e.Policy, r.fallback), nil
	}
	key := repricing{given, e.Policy.Basis.Prices}
	if r.repriced[key] == nil {
		basis := given.Basis
		basis.Prices = key.list
		repriced, err := basis.Parse("the policy", given.Text)
		if err != nil {
			return nil, err
		}
		r.repriced[key] = repriced
	}
	return r.repriced[key], nil
}

type repricing struct {
	policy *policy.Policy
	list   *prices.List
}

func withDigest(digests []string, p *policy.Policy) []string {
	if slices.Contains(digests, p.Digest) {
		return digests
	}
	return append(digests, p.Digest)
}

func (r *Result) observe(t *tracked, e *Entry, out *session.Output, inRange bool) error {
	if e.Event != nil && inRange {
		r.countTool(t, e.Event, out)
	}
	if e.Event != nil && r.evidence != nil {
		if err := r.evidence.add(r.key, e.Event, out); err != nil {
			return err
		}
	}
	if e.Order != nil && e.Order.Finding != nil && r.evidence != nil {
		r.evidence.note(e.Order.Finding)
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
	return r.each(func(t *tracked) error { return fn(new(t.summary(&t.Main))) })
}

func (r *Result) each(fn func(*tracked) error) error {
	return r.sessions.each(func(t *tracked) error {
		if !t.InRange {
			return nil
		}
		audit, err := r.audit.during(t)
		if err != nil {
			return err
		}
		t.noteBudgetStop(audit)
		return fn(t)
	})
}
