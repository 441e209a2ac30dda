package events

import (
	"time"

	"github.com/go-json-experiment/json"
)

// A Span says which span of a trace an event was read from. Spans are sent twice, describe one call
// twice and come out of order, and with this the session's fold can tell.
type Span struct {
	Trace  string `json:"trace"`
	ID     string `json:"id"`
	Parent string `json:"parent,omitzero"`
	// Source is equal for the spans of one instrumentation.
	Source string    `json:"source,omitzero"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	// Quoted is set for a call or a result that a model's span only mentions.
	Quoted bool `json:"quoted,omitzero"`
	// ForParent is set for a result that only says that the call of the parent span has failed.
	ForParent bool `json:"for_parent,omitzero"`
	// MaybeSum is set for usage that may only add up the model calls within its span.
	MaybeSum bool `json:"maybe_sum,omitzero"`
	// MayOpenRun is set for a turn that is a person's if no earlier span of its run has come.
	MayOpenRun bool `json:"may_open_run,omitzero"`
	// NoHistory is set for the text of a model call that had no history, such as a grader's.
	NoHistory bool `json:"no_history,omitzero"`
	// Run names the agent's run, where the trace does not.
	Run string `json:"run,omitzero"`
	// Export and Place are set in a large export. They name it, and give its events rising numbers.
	Export string `json:"export,omitzero"`
	Place  int64  `json:"place,omitzero"`
	// Unread names an attribute that holds usage which was not read, and so is not charged.
	Unread string `json:"unread,omitzero"`
}

// readSpan ignores a value of another shape, which is some producer's own field.
func readSpan(value token) *Span {
	span := new(Span)
	if json.Unmarshal(value.raw, span) != nil || span.Trace == "" || span.ID == "" || span.Start.IsZero() {
		return nil
	}
	return span
}
