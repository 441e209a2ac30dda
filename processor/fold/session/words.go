package session

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
)

// message is written for the model.
func (v *verdict) message() string {
	if v.reason == events.ToolPaused {
		return v.pauseMessage()
	}
	switch v.action {
	case observe:
		if v.help == headsUp {
			return fmt.Sprintf("This run has used most of its %s limit.", v.reason)
		}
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
	switch v.reason {
	case events.DoomLoop:
		return v.withCount(v.findRule().Cause)
	case events.Operator:
		return "An operator ended it."
	}
	return fmt.Sprintf("It reached its %s limit.", v.reason)
}

// advice is what a steer tells the model.
func (v *verdict) advice() string { return v.cause() + " " + v.findRule().Remedy }

// evidence is written for a timeline.
func (v *verdict) evidence() string {
	if v.reason == events.ToolPaused {
		return strings.TrimSuffix("the tool is paused: "+v.why, ": ") // a stored verdict has no why
	}
	if v.reason != events.DoomLoop {
		return ""
	}
	return v.withCount(v.findRule().Evidence)
}

func (v *verdict) findRule() rules.Rule {
	if i := rules.Index(v.rule); i >= 0 {
		return rules.At(i)
	}
	// A stored stop may outlive its rule.
	return rules.Rule{Cause: "It was going round in a loop.", Evidence: "a count of {n}"}
}

func (v *verdict) withCount(words string) string {
	return strings.ReplaceAll(words, "{n}", strconv.FormatInt(v.total, 10))
}
