package replay

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	everyEntry = math.MaxInt
	// Sparing some calls lets the session go on, so another rule or call may be refused in their place.
	// A remedy is widened to those, this many times at most.
	widenings = 6
	// mostCases is how many different calls a proposal names one by one.
	mostCases = 6
)

// Why Propose has no proposal.
var (
	ErrAlarmGone     = errors.New("the events that led to it are no longer kept")
	ErrAlreadySpared = errors.New("the policy in force would spare it already")
	ErrNoRemedy      = errors.New("no small change of policy would have spared it")
)

// A Proposal is a change of policy under which a false alarm would not have been raised.
type Proposal struct {
	Policy *policy.Policy
	// Summary says what changes, in words that hold no arguments. Adds is the same as YAML, which may.
	Summary, Adds string
}

// A remedy is one way to spare the calls that were refused. It returns nothing where it does not fit.
type remedy func(*trial) (exceptions []policy.Exception, summary string)

// remedies are in order, from the narrowest.
var remedies = []remedy{
	sameCalls(map[string]any{"role": "poll", "rules": map[string]any{"repeat_polling": "off"}},
		"may be repeated for as long as it succeeds. It is still blocked if it keeps failing"),
	sameCalls(map[string]any{"loop_key": false}, "is exempt from the loop rules. The caps still count it"),
	similarCalls,
	laterForTool,
	laterForTenant,
}

// A trial is what a remedy knows of a false alarm.
type trial struct {
	tenant   string
	settings *policy.Settings
	// acts are the agent's up to the alarm's end, and refused those that must be let through.
	acts, refused []act
}

// Propose finds the narrowest change to a policy under which the latest alarm that a finding fits
// would not have been raised. It holds each change to the history, which is of that one session.
func Propose(ctx context.Context, history History, tenant string, finding session.Finding, inForce *policy.Policy) (*Proposal, error) {
	acts, err := actsUnder(ctx, history, nil, everyEntry)
	if err != nil {
		return nil, err
	}
	alarm := lastAlarm(acts, finding.Rule, finding.Tool)
	if alarm == nil {
		return nil, ErrAlarmGone
	}
	first, last := alarm[0], alarm[len(alarm)-1]
	acts = slices.DeleteFunc(acts, func(a act) bool { return a.agent != last.agent || a.entry > last.entry })
	refusedUnder := func(p *policy.Policy) ([]act, error) {
		acts, err := actsUnder(ctx, history, p, last.entry)
		return refusedSince(acts, first), err
	}
	refused, err := refusedUnder(inForce)
	if err != nil {
		return nil, err
	}
	if len(refused) == 0 {
		return nil, ErrAlreadySpared
	}
	for _, remedy := range remedies {
		t := &trial{tenant: tenant, settings: inForce.For(tenant), acts: acts, refused: refused}
		if proposal, err := t.try(remedy, inForce, refusedUnder); proposal != nil || err != nil {
			return proposal, err
		}
	}
	return nil, ErrNoRemedy
}

// refusedSince returns an agent's refusals from an act on, and the one whose stop then holds it.
func refusedSince(acts []act, first act) (refused []act) {
	var earlier *act
	for i, a := range acts {
		switch {
		case a.agent != first.agent:
		case a.entry < first.entry && a.rule != "":
			earlier = &acts[i]
		case a.entry < first.entry:
		case a.rule != "":
			refused = append(refused, a)
		case a.stopped && refused == nil && earlier != nil:
			refused = append(refused, *earlier)
		}
	}
	return refused
}

func (t *trial) try(remedy remedy, inForce *policy.Policy, refusedUnder func(*policy.Policy) ([]act, error)) (*Proposal, error) {
	tried := ""
	for range widenings {
		exceptions, summary := remedy(t)
		adds := policy.Describe(exceptions...)
		if len(exceptions) == 0 || adds == tried {
			break
		}
		tried = adds
		changed, unfit := inForce.Except(exceptions...)
		if unfit != nil { // as for a rule that cannot be set for one tool
			break
		}
		still, err := refusedUnder(changed)
		if err != nil {
			return nil, err
		}
		if len(still) == 0 {
			return &Proposal{Policy: changed, Summary: summary, Adds: adds}, nil
		}
		t.refused = slices.Concat(t.refused, still)
	}
	return nil, nil
}

// sameCalls singles out each refused call by all its arguments. That fits only calls that were repeated.
func sameCalls(settings map[string]any, effect string) remedy {
	return func(t *trial) (exceptions []policy.Exception, summary string) {
		var calls []uint64
		for _, a := range t.refused {
			if slices.Contains(calls, a.call) {
				continue
			}
			calls = append(calls, a.call)
			repeated := slices.ContainsFunc(t.acts, func(other act) bool { return other.call == a.call && other.entry < a.entry })
			match := a.stems.match()
			if !repeated || match == nil || len(calls) > mostCases {
				return nil, ""
			}
			exceptions = append(exceptions, policy.Exception{Tenant: t.tenant, Tool: a.tool, Arguments: match, Example: a.example, Settings: settings})
		}
		subject := "This one call of "
		if len(calls) > 1 {
			subject = "Each of these " + strconv.Itoa(len(calls)) + " calls of "
		}
		return exceptions, subject + list(t.tools()) + " " + effect + ". Other calls are judged as before."
	}
}

// similarCalls turns the rules off for calls that begin as all those did which the rules counted.
func similarCalls(t *trial) (exceptions []policy.Exception, summary string) {
	off := map[string]any{}
	for _, name := range t.rules() {
		off[name] = "off"
	}
	for _, tool := range t.tools() {
		first := t.refused[slices.IndexFunc(t.refused, func(a act) bool { return a.tool == tool })]
		counted := slices.IndexFunc(t.acts, func(a act) bool { return a.entry >= first.entry }) - int(first.count) + 1
		shared := first.stems
		for _, a := range t.acts[max(0, counted):] {
			if a.tool == tool {
				shared = shared.shared(a.stems)
			}
		}
		match := shared.match()
		if match == nil {
			return nil, ""
		}
		exceptions = append(exceptions, policy.Exception{Tenant: t.tenant, Tool: tool, Arguments: match, Example: first.example, Settings: map[string]any{"rules": off}})
	}
	return exceptions, "Calls of " + list(t.tools()) + " like these are no longer judged by " + list(t.rules()) + ". Other rules and other calls stay as they are."
}

func laterForTool(t *trial) (exceptions []policy.Exception, summary string) {
	for _, tool := range t.tools() {
		if tool == "" {
			return nil, ""
		}
		exceptions = append(exceptions, policy.Exception{Tenant: t.tenant, Tool: tool, Settings: t.later(t.settings.Tool(tool))})
	}
	return exceptions, "Every call of " + list(t.tools()) + " gets more room under " + list(t.rules()) + ", since no arguments tell these calls from others."
}

func laterForTenant(t *trial) (exceptions []policy.Exception, summary string) {
	exceptions = []policy.Exception{{Tenant: t.tenant, Settings: t.later(t.settings.AnyTool())}}
	return exceptions, "All of this tenant's agents get more room under " + list(t.rules()) + ", since no one tool is to blame."
}

// later moves each rule's block and stop to twice the count that it reached. The alarm cut the work
// short, so how much room it needed is not known.
func (t *trial) later(tool *policy.Tool) map[string]any {
	ladders := map[string]any{}
	for _, name := range t.rules() {
		index := rules.Index(name)
		if index < 0 { // of another release
			continue
		}
		var reached int64
		for _, a := range t.refused {
			if a.rule == name {
				reached = max(reached, a.count)
			}
		}
		now, most := tool.Rules[index].Rungs, rules.At(index).Most
		shift := max(0, 2*reached-cmp.Or(now.Block, now.Stop))
		ladder := map[string]any{}
		for rung, count := range map[string]int64{"block": now.Block, "stop": now.Stop} {
			switch {
			case count == 0:
			case most > 0 && count+shift > most:
				ladder[rung] = "off"
			default:
				ladder[rung] = strconv.FormatInt(count+shift, 10)
			}
		}
		ladders[name] = ladder
	}
	return map[string]any{"rules": ladders}
}

func (t *trial) tools() []string { return t.distinct(func(a act) string { return a.tool }) }
func (t *trial) rules() []string { return t.distinct(func(a act) string { return a.rule }) }

func (t *trial) distinct(of func(act) string) (names []string) {
	for _, a := range t.refused {
		names = append(names, of(a))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func list(names []string) string { return strings.Join(names, " and ") }
