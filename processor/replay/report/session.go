package report

import (
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/words"
)

// Session is one session's totals.
type Session struct {
	Tenant    string       `json:"tenant"`
	ID        string       `json:"session_id"`
	Steps     int64        `json:"steps"`
	ToolCalls int64        `json:"tool_calls"`
	Cost      events.Money `json:"cost_usd"`
	// Stopped is whether a stop of the whole session is in force at the end of its history.
	Stopped bool `json:"stopped"`
	// OutOfBudget is whether a budget stopped its key or its tenant while it ran, as was recorded.
	OutOfBudget bool `json:"out_of_budget,omitzero"`
	// CostUnknown is whether the session took steps and reported no usage at all.
	CostUnknown bool `json:"cost_unknown,omitzero"`
	// Estimated is whether part of the cost is an estimate, for want of a price or of usage.
	Estimated bool `json:"estimated,omitzero"`
	// Partial is whether the start of the session may be missing from the history.
	Partial bool `json:"partial,omitzero"`
	// OtherRules is whether the session first ran under another version of the rules. If
	// AsRecorded, its commands are those that were published; otherwise today's rules gave them.
	OtherRules bool `json:"other_rules,omitzero"`
	AsRecorded bool `json:"as_recorded,omitzero"`

	// Success is the outcome of the session's task, if its transcript gives one, and Source where
	// the transcript says that it is from.
	Success *bool  `json:"success,omitzero"`
	Source  string `json:"source,omitzero"`

	// Findings are people's verdicts on its blocks and stops.
	Findings []session.Finding `json:"verdicts,omitempty"`

	// Worst is the strongest of observe, block and stop that the session met, or would have
	// met in shadow mode. Rule, At and Tool are from the first such command.
	Worst  events.Action `json:"worst,omitzero"`
	Shadow bool          `json:"shadow,omitzero"`
	Rule   string        `json:"rule,omitzero"`
	At     events.Step   `json:"at_step,omitzero"`
	Tool   string        `json:"tool,omitzero"`
	// Reached is how many steps the session had taken at that command.
	Reached int64 `json:"-"`
	// Blocks counts the calls that were blocked, or would have been. FirstBlock is the step of the first.
	Blocks     int64       `json:"blocks,omitzero"`
	FirstBlock events.Step `json:"first_block_step,omitzero"`
	// StoppedAgent is set if that was the stop of one sub-agent, and not of the session.
	StoppedAgent string `json:"stopped_agent_id,omitzero"`
	// RefusedTools holds the first few tools of which a call was refused for looping.
	RefusedTools []string `json:"refused_tools,omitempty"`
	// StepsAfterStop and CostAfterStop count what the history holds while a stop was in force.
	StepsAfterStop int64        `json:"steps_after_stop,omitzero"`
	CostAfterStop  events.Money `json:"cost_after_stop_usd,omitzero"`
}

// Flagged reports whether the session was blocked or stopped, or would have been.
func (s Session) Flagged() bool { return Strength(s.Worst) >= Strength(events.Block) }

// Succeeded reports whether its transcript says that it did.
func (s Session) Succeeded() bool { return s.Success != nil && *s.Success }

// Marked reports whether a person said that one of its alarms was a loop or, with false, that one was not.
func (s Session) Marked(loop bool) bool {
	return slices.ContainsFunc(s.Findings, func(f session.Finding) bool { return f.Loop == loop })
}

// Known is what is known of the session whatever the policy, in a few words.
func (s Session) Known() string {
	switch {
	case s.Marked(true):
		return "marked as a loop"
	case s.Marked(false):
		return "marked as not a loop"
	case s.Succeeded():
		return "succeeded"
	case s.Success != nil:
		return "failed"
	}
	return ""
}

// Severity orders fates: the stop of a session is worse than that of one of its sub-agents.
func (s Session) Severity() int {
	if s.StoppedAgent != "" {
		return 2*Strength(s.Worst) - 1
	}
	return 2 * Strength(s.Worst)
}

// Verdict is the session's fate in a few words.
func (s Session) Verdict() string {
	switch {
	case s.Shadow && s.StoppedAgent != "":
		return "would stop a sub-agent"
	case s.Shadow && s.Flagged():
		return "would " + string(s.Worst)
	case s.StoppedAgent != "":
		return "sub-agent stopped"
	case s.Worst == events.Stop:
		return "stopped"
	case s.Worst == events.Block:
		return "blocked"
	case s.OutOfBudget:
		return "out of budget"
	case s.Worst == events.Observe:
		return "observed"
	}
	return "left alone"
}

// Name is the session's id, marked if the session is partial.
func (s Session) Name() string {
	if s.Partial {
		return s.ID + " (partial)"
	}
	return s.ID
}

// Outcome is the Verdict with its step and rule.
func (s Session) Outcome() string {
	text := s.Verdict()
	if s.At != "" {
		text += " at step " + stepName(s.StoppedAgent, s.At)
	}
	if s.Rule != "" {
		text += " (" + s.Rule + ")"
	}
	return text
}

// USD is an amount that the session spent, unless its cost is unknown.
func (s Session) USD(amount events.Money) string {
	if s.CostUnknown {
		return "unknown"
	}
	return amount.USD()
}

// AfterStop is what came after a stop, if there was one.
func (s Session) AfterStop() string {
	switch {
	case s.Worst != events.Stop:
		return ""
	case s.CostUnknown:
		return words.Plural(s.StepsAfterStop, "step")
	}
	return words.Plural(s.StepsAfterStop, "step") + ", " + s.CostAfterStop.USD()
}

// Summary is a session's totals in a line.
func (s Session) Summary() string {
	cost := s.Cost.USD()
	if s.CostUnknown {
		cost = "cost unknown"
	} else if s.Estimated {
		cost += " (estimated)"
	}
	text := fmt.Sprintf("%s, %s, %s", words.Plural(s.Steps, "step"), words.Plural(s.ToolCalls, "tool call"), cost)
	if s.StepsAfterStop > 0 || s.CostAfterStop > 0 {
		text += "; " + stepsAndCost(s.StepsAfterStop, s.CostAfterStop) + " came after the stop"
	}
	return text
}

// Notes say what a reader must know to trust the session's timeline.
func (s Session) Notes() (notes []string) {
	if s.Partial {
		notes = append(notes, "Partial: the start of this session may be missing, so its counts may be low.")
	}
	if s.OutOfBudget {
		notes = append(notes, "A budget stopped its key or its tenant while it ran.")
	}
	if s.AsRecorded {
		notes = append(notes, "This session began under another version of the rules, so its commands are shown as they were recorded.")
	} else if s.OtherRules {
		notes = append(notes, "This session ran under another version of the rules. The commands shown are those that today's rules give.")
	}
	return notes
}

func stepsAndCost(steps int64, cost events.Money) string {
	if cost == 0 {
		return words.Plural(steps, "step")
	}
	return words.Plural(steps, "step") + " and " + cost.USD()
}
