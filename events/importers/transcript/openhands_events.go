package transcript

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// openHandsReading is one pass over a session of OpenHands. The events of its SDK have a kind,
// and the older ones an action or an observation.
type openHandsReading struct {
	model string
	// byResponse has the usage of each reply, where the session's metrics list them.
	byResponse map[string]string
	// seen has the events so far, since a session's folder holds each in two files.
	seen keySet

	// response names the latest reply, and calls are the ids of its calls.
	response string
	calls    []string
	// spent and used are the running totals that the latest event had.
	spent events.Money
	used  events.Event
}

func (o *openHandsReading) each(history iter.Seq[gjson.Result], visit func(*entry) error) error {
	number := 0
	for raw := range history {
		number++
		event := documentOf(raw)
		if !event.has("kind", "action", "observation") {
			continue
		}
		if event.has("id") && !o.seen.add(hash(event.word("id"), event.word("timestamp"), event.word("action"))) {
			continue
		}
		e, err := o.read(event)
		if err == nil && e.Role != "" {
			err = visit(&e)
		}
		if err != nil {
			return inMessage(number, err)
		}
	}
	return nil
}

// read returns an entry with no role for an event that is neither a message, a call nor a result.
func (o *openHandsReading) read(event document) (e entry, err error) {
	e.at, err = timeOf(event.get("timestamp"))
	if err != nil {
		return e, err
	}
	kind := event.word("kind", "action")
	source := event.word("source")
	message := event.get("llm_message").Get("content")
	if !event.has("kind") {
		message = event.get("args").Get("content")
	}
	switch {
	case kind == "Condensation" || kind == "condensation":
		e.Message = provider.Message{Role: provider.SystemRole, Compaction: true}
		if usage := usageOf(gjson.Parse(o.byResponse[event.word("llm_response_id")]), o.model); usage != nil && o.response != "" {
			usage.ResponseID = event.word("llm_response_id")
			e.usage = usage
		}
	case (kind == "MessageEvent" || kind == "message") && source == "agent":
		e.Message = provider.ReadContent(provider.ModelRole, message)
		err = o.noteReply(&e, event, "")
	case kind == "MessageEvent" || kind == "message":
		e.Message = provider.ReadContent(provider.UserRole, message)
		if e.Prompt == events.Human && (source != "user" || event.has("sender")) {
			e.Prompt = events.Agent
		}
	case kind == "ActionEvent":
		e.Message = provider.ReadContent(provider.ModelRole, event.get("thought"))
		e.Calls = []provider.ToolCall{sdkCall(event)}
		err = o.noteReply(&e, event, e.Calls[0].ID)
	case event.has("kind") && event.has("tool_call_id"):
		e.Message = resultsOf(sdkResult(event))
	case event.has("kind"):
	case event.has("observation"):
		e.Message = o.readObservation(event)
	case source == "agent" && !slices.Contains([]string{"system", "recall", "null", "change_agent_state"}, kind):
		e.Message = provider.Message{Role: provider.ModelRole, Text: event.get("args").Get("thought").Str, Calls: []provider.ToolCall{actionCall(event)}}
		err = o.noteReply(&e, event, e.Calls[0].ID)
	}
	return e, err
}

// noteReply begins a step, unless the event is one more call of the latest reply.
func (o *openHandsReading) noteReply(e *entry, event document, callID string) error {
	response := documentOf(event.get("tool_call_metadata").Get("model_response"))
	id := cmp.Or(event.word("llm_response_id"), response.word("id"))
	// A relay may give every reply one id.
	expected := cmp.Or(int(response.get("choices").Get("0.message.tool_calls.#").Int()), maxOpenCalls)
	continues := id == o.response && callID != "" && len(o.calls) > 0 && len(o.calls) < expected && !slices.Contains(o.calls, callID)
	if continues {
		o.calls = append(o.calls, callID)
		return nil
	}
	e.newStep = true
	o.response = cmp.Or(id, "unnamed")
	o.calls = nil
	if callID != "" {
		o.calls = []string{callID}
	}
	o.model = cmp.Or(response.word("model"), o.model)
	e.model = o.model

	added, cost, err := o.advanceTotals(documentOf(event.get("llm_metrics")))
	e.usage = cmp.Or(usageIn(response.root, o.model), usageOf(gjson.Parse(o.byResponse[id]), o.model), added)
	if cost > 0 {
		e.usage = cmp.Or(e.usage, &events.Event{Model: o.model})
		e.usage.Cost = &cost
	}
	return err
}

// advanceTotals takes an event's running totals, and returns what they add. Totals that have
// fallen have begun again.
func (o *openHandsReading) advanceTotals(metrics document) (added *events.Event, cost events.Money, err error) {
	spent, err := reportedCost("accumulated_cost", metrics.get("accumulated_cost"))
	if spent != nil {
		cost = *spent
		if cost >= o.spent {
			cost -= o.spent
		}
		o.spent = *spent
	}
	used := usageOf(metrics.get("accumulated_token_usage"), o.model)
	if used == nil {
		return nil, cost, err
	}
	added = &events.Event{Model: used.Model}
	addTokens(added, *used, 1)
	if coversTokens(*used, o.used) {
		addTokens(added, o.used, -1)
	}
	o.used = *used
	if added.InputTokens == 0 && added.OutputTokens == 0 {
		return nil, cost, err
	}
	return added, cost, err
}

// sdkCall takes the action as it was parsed, which leaves out the model's summary of it.
func sdkCall(event document) provider.ToolCall {
	call := provider.ToolCall{ID: event.word("tool_call_id"), Tool: event.word("tool_name")}
	arguments := event.get("action")
	if !arguments.Exists() { // they were not valid
		arguments = event.get("tool_call").Get("arguments")
	}
	call.Arguments = rawOf(arguments)
	return call
}

func sdkResult(event document) provider.ToolResult {
	observation := documentOf(event.get("observation"))
	output := observation.get("content", "output")
	flag := openHandsExit(observation.get("exit_code"))
	if reason := event.get("error", "rejection_reason"); reason.Exists() {
		output = reason
		flag = provider.FlaggedFailed
	} else if observation.get("is_error").Bool() {
		flag = provider.FlaggedFailed
	}
	result := withImages(provider.ReadResult(output, flag), observation.get("screenshot_data"))
	result.CallID = event.word("tool_call_id")
	return result
}

// openHandsExit reads an exit code, of which -1 says that the command is still running.
func openHandsExit(code gjson.Result) provider.ResultFlag {
	if code.Int() == -1 {
		return provider.FlaggedOK
	}
	return exitFlag(code)
}

// actionCall names a call after its event, since that is what an observation gives as its cause.
func actionCall(event document) provider.ToolCall {
	metadata := documentOf(event.get("tool_call_metadata"))
	call := provider.ToolCall{ID: event.word("id"), Tool: cmp.Or(metadata.word("function_name"), event.word("action"))}
	for written := range entriesOf(metadata.get("model_response").Get("choices.0.message.tool_calls")) {
		if id := written.Get("id").Str; id != "" && id == metadata.word("tool_call_id") {
			call.Arguments = rawOf(written.Get("function.arguments"))
			return call
		}
	}
	call.Arguments = rawOf(event.get("args"))
	if event.word("action") != "think" { // elsewhere the thought is what the model said beside the call
		if shorter, err := sjson.DeleteBytes(call.Arguments, "thought"); err == nil {
			call.Arguments = shorter
		}
	}
	return call
}

func (o *openHandsReading) readObservation(event document) provider.Message {
	kind := event.word("observation")
	cause := event.word("cause")
	if !slices.Contains(o.calls, cause) {
		if kind == "error" && cause == "" { // the model's reply was no valid action, and is not in the log
			return provider.Message{Role: provider.UserRole, Prompt: events.Retry}
		}
		return provider.Message{}
	}
	extras := documentOf(event.get("extras"))
	code := extras.get("metadata").Get("exit_code")
	if !code.Exists() {
		code = extras.get("exit_code")
	}
	flag := openHandsExit(code)
	if kind == "error" || kind == "user_rejected" || extras.get("error").Bool() {
		flag = provider.FlaggedFailed
	}
	result := withImages(provider.ReadResult(event.get("content"), flag), extras.get("screenshot"))
	result.CallID = cause
	return resultsOf(result)
}
