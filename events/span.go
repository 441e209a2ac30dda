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
}

// readSpan ignores a value of another shape, which is some producer's own field.
func readSpan(value token) *Span {
	span := new(Span)
	if json.Unmarshal(value.raw, span) != nil || span.Trace == "" || span.ID == "" || span.Start.IsZero() {
		return nil
	}
	return span
}
