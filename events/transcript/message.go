package transcript

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// Result is the event of a tool message, whose content is a string or a list of parts.
func Result(callID string, content jsontext.Value) events.Event {
	result := provider.ReadResult(gjson.ParseBytes(content), provider.Unflagged)
	result.CallID = callID
	return result.Event()
}

// Complaint reports whether a user message's content is a harness's complaint about format.
func Complaint(content jsontext.Value) bool {
	return provider.UserMessage(gjson.ParseBytes(content).String()).Prompt == events.Retry
}
