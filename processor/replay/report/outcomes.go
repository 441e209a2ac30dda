package report

import (
	"fmt"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// Outcomes holds a policy against how the sessions' tasks ended. A block or stop in a session that
// succeeded is an interruption, and in one that failed it is a catch.
type Outcomes struct {
	// Source is empty for all the sources together.
	Source      string `json:"source,omitzero"`
	Successful  int64  `json:"successful"`
	Interrupted int64  `json:"interrupted"`
	Failed      int64  `json:"failed"`
	Caught      int64  `json:"caught"`

	// What the failed sessions took, and how much of that came after a stop. A block alone saves
	// nothing here, since a recorded agent cannot react to it.
	FailedSteps int64        `json:"failed_steps"`
	StepsSaved  int64        `json:"steps_saved"`
	FailedCost  events.Money `json:"failed_cost_usd"`
	CostSaved   events.Money `json:"cost_saved_usd"`
}

// Add counts a session, which must have an outcome.
func (o *Outcomes) Add(s *Session) {
	var flagged int64
	if s.Flagged() {
		flagged = 1
	}
	if *s.Success {
		o.Successful++
		o.Interrupted += flagged
		return
	}
	o.Failed++
	o.Caught += flagged
	o.FailedSteps += s.Steps
	o.StepsSaved += s.StepsAfterStop
	o.FailedCost = events.Sum(o.FailedCost, s.Cost)
	o.CostSaved = events.Sum(o.CostSaved, s.CostAfterStop)
}

// StepShare is the share of the failed sessions' steps that stops would have saved.
func (o Outcomes) StepShare() string { return words.Share(o.StepsSaved, o.FailedSteps) }

// CostShare is the same for dollars.
func (o Outcomes) CostShare() string { return words.Share(o.CostSaved, o.FailedCost) }

// Sentence gives the figures in words.
func (o Outcomes) Sentence() string {
	text := fmt.Sprintf("Interrupted %s of %s; caught %s of %s. Stops save %s of the failed sessions' steps",
		words.Count(o.Interrupted), words.Plural(o.Successful, "successful session"), words.Count(o.Caught), words.Plural(o.Failed, "failed session"), o.StepShare())
	if o.FailedCost > 0 {
		text += fmt.Sprintf(" and %s of their dollars (%s of %s)", o.CostShare(), o.CostSaved.USD(), o.FailedCost.USD())
	}
	return text + "."
}
