package session

import (
	"fmt"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// action orders the commands by strength.
type action uint8

const (
	none action = iota
	allow
	observe
	block
	stop
	resume
)

func (a action) wire() events.Action {
	return [...]events.Action{"", events.Allow, events.Observe, events.Block, events.Stop, events.Resume}[a]
}

// Enforced and shadow rules are judged apart, so that a rule on trial never hides a real one.
type enforcement uint8

const (
	enforced enforcement = iota
	shadow
	enforcements
)

// verdict is a command without what its event supplies.
type verdict struct {
	action       action
	scope        events.Scope
	reason       events.Reason
	rule         string
	limit, total int64
	until        int64
	shadow       bool
	final        bool // a final response is allowed
	again        bool // the stop was already in force
	by, why      string
}

func (v *verdict) enforcement() enforcement {
	if v.shadow {
		return shadow
	}
	return enforced
}

// propose keeps the strongest verdict for each enforcement, and the first among equals.
func (f *Folder) propose(v verdict) bool {
	stronger := v.action > f.verdicts[v.enforcement()].action
	if stronger {
		f.verdicts[v.enforcement()] = v
	}
	return stronger
}

// publish turns the verdicts on the event into commands.
func (f *Folder) publish(a *agent, current *step) {
	said := false
	for _, l := range [...]enforcement{shadow, enforced} { // a client takes the last command for its answer
		v := &f.verdicts[l]
		if v.action == none {
			continue
		}
		if v.reason == events.DoomLoop && !v.again {
			a.observed.set(l, a.ordinal)
			if v.action >= block && f.firstReport(f.e.Tool, 1) {
				f.out.Tool, f.out.NewlyLooping = f.e.Tool, true
			}
			// One warning a step is enough, however many calls it has.
			if !current.mark(warned<<l) && v.action == observe && !f.e.Await {
				continue
			}
		}
		if v.action == stop && l == enforced {
			if !v.again {
				f.latch(v, a)
			}
			if current != nil {
				current.mark(toldToStop)
			}
		}
		if !v.again {
			f.s.catches.add(v, f.e.Tool, f.at)
		}
		f.out.Commands, said = append(f.out.Commands, f.command(v, a.id)), true
	}
	if f.e.Await && !said {
		f.verdicts[enforced] = verdict{action: allow, scope: f.allowScope()}
		f.out.Commands = append(f.out.Commands, f.command(&f.verdicts[enforced], a.id))
	}
}

func (f *Folder) allowScope() events.Scope {
	if f.e.Type == events.ToolCall {
		return events.ScopeCall
	}
	return events.ScopeSession
}

func (f *Folder) command(v *verdict, agentID string) events.Command {
	e := f.e
	c := events.Command{
		Kind: events.KindCommand, Action: v.action.wire(), Scope: v.scope, Reason: v.reason, Rule: v.rule,
		Tenant: e.Tenant, KeyID: e.KeyID, SessionID: e.SessionID, AgentID: agentID, TurnID: e.TurnID,
		Step: e.Step, CallID: e.CallID, EventID: e.ID, Tool: e.Tool,
		Message: v.message(), Until: timeOf(v.until), By: v.by, Why: v.why, Policy: f.policy.Digest, Time: timeOf(f.at),
	}
	if v.reason == events.DoomLoop {
		c.Streak = int(v.total)
		if f.identity != nil && !v.again {
			c.Fingerprint = events.Fingerprint(e.Tool, f.identity)
		}
	}
	if v.reason == events.MaxCost {
		c.Limit, c.Total = events.Money(v.limit).Number(), events.Money(v.total).Number()
	} else if v.limit > 0 {
		c.Limit, c.Total = events.Count(v.limit), events.Count(v.total)
	}
	if v.action == block || v.action == stop {
		c.Cost, c.SessionStart = events.Money(f.s.cost.total), timeOf(f.s.began)
	}
	if c.Shadow = v.shadow; v.shadow && v.action >= block {
		c.Action, c.Would = events.Observe, c.Action
	} else if v.action == stop {
		c.AllowFinalResponse = new(v.final)
	}

	// No time or offset goes into the id, so a file and a topic give the same ones.
	cause := e.ID
	if cause == "" {
		cause = "\xff" + strconv.FormatInt(f.s.folded, 10)
	}
	subject := ""
	if v.action == resume {
		subject = agentID + string(v.reason)
	}
	c.ID = events.DeriveID(e.Tenant, e.SessionID, cause, string(e.Step), string(v.action.wire()), string(v.scope), strconv.FormatBool(v.shadow), subject)
	return c
}

// message is written for the model.
func (v *verdict) message() string {
	switch v.action {
	case observe:
		if v.reason != events.DoomLoop {
			return fmt.Sprintf("This run is about to reach its %s limit. Wrap up now.", v.reason)
		}
		return v.cause() + " Try something different."
	case block:
		return "This call was not run. " + v.cause() + " Retrying will not help. Report the problem to the user and wrap up."
	case stop:
		return "This run has been stopped. " + v.cause() + " Retrying will not help. Call no more tools: report what was done and what went wrong."
	}
	return ""
}

func (v *verdict) cause() string {
	switch v.rule {
	case policy.RepeatFailing.String():
		return fmt.Sprintf("The same call has been made %d times without progress.", v.total)
	case policy.RepeatUnchanged.String(), policy.RepeatPolling.String():
		return fmt.Sprintf("The same call has been made %d times and its result has not changed.", v.total)
	case policy.SameError.String():
		return "This tool keeps giving the same error, whatever its arguments."
	case policy.Futile.String():
		return "This call keeps giving the same error, whatever is changed in between."
	case policy.Stall.String():
		return fmt.Sprintf("The last %d steps brought nothing new.", v.total)
	}
	if v.reason == events.Operator {
		return "An operator ended it."
	}
	return fmt.Sprintf("It reached its %s limit.", v.reason)
}
