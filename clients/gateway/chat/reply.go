package chat

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxCalls bounds the tool calls kept from one reply.
const maxCalls = 1024

// Reply gathers what a response says, from a whole body or a stream's lines in order.
// The zero value is ready.
type Reply struct {
	Model string
	// Usage is the last that the provider reported, or nil.
	Usage *events.Event
	// Calls are those of the first choice.
	Calls []Call
	// Failure is the error in the body, or nil. OpenRouter sends some with status 200.
	Failure *Failure
	// Finished is true once a choice has ended, and Done once the stream has.
	Finished, Done bool

	generated, pieces int64
}

// Call is a tool call that the model asked for.
type Call struct {
	ID, Tool  string
	Arguments []byte // text, usually JSON
	index     string
}

// Failure is a provider's error. Status is 0 if the body names none.
type Failure struct {
	Status               int
	Message, LimitSource string
}

// The leaves are raw, so that a field of an odd type does not hide the others.
type (
	wireReply struct {
		Model   jsontext.Value `json:"model"`
		Usage   jsontext.Value `json:"usage"`
		Error   jsontext.Value `json:"error"`
		Choices []struct {
			Index        jsontext.Value `json:"index"`
			FinishReason jsontext.Value `json:"finish_reason"`
			Message      wireMessage    `json:"message"`
			Delta        wireMessage    `json:"delta"`
		} `json:"choices"`
	}
	wireMessage struct {
		Content          jsontext.Value `json:"content"`
		Refusal          jsontext.Value `json:"refusal"`
		Reasoning        jsontext.Value `json:"reasoning"`
		ReasoningContent jsontext.Value `json:"reasoning_content"`
		ToolCalls        []wireCall     `json:"tool_calls"`
	}
	wireCall struct {
		Index    jsontext.Value `json:"index"`
		ID       jsontext.Value `json:"id"`
		Function wireFunction   `json:"function"`
		Custom   wireFunction   `json:"custom"`
	}
	wireFunction struct {
		Name      jsontext.Value `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
		Input     jsontext.Value `json:"input"`
	}
)

// ReadLine takes in one line of a stream, and reports whether it holds usage and nothing else.
func (r *Reply) ReadLine(line []byte) (usageOnly bool) {
	data, ok := bytes.CutPrefix(line, []byte("data:"))
	if data = bytes.TrimSpace(data); !ok || len(data) == 0 {
		return false
	}
	if string(data) == "[DONE]" {
		r.Done = true
		return false
	}
	return r.ReadBody(data)
}

// ReadBody takes in a whole reply, and reports whether it holds usage and nothing else.
func (r *Reply) ReadBody(body []byte) (usageOnly bool) {
	var wire wireReply
	unreadable := json.Unmarshal(body, &wire, lenient()) != nil
	if unreadable {
		r.generated += int64(len(body))
	}
	r.Model = cmp.Or(text(wire.Model), r.Model)
	if unreadable || wire.Usage.Kind() == '{' {
		// Some servers put a usage of zeros in every chunk.
		if used, ok := provider.Read(body); ok && (used.InputTokens > 0 || used.OutputTokens > 0 || used.Cost != nil && *used.Cost > 0) {
			r.Usage = &used
		}
	}
	if kind := wire.Error.Kind(); kind == '{' || kind == '"' {
		r.Failure = readFailure(wire.Error)
	}
	for i, choice := range wire.Choices {
		r.Finished = r.Finished || text(choice.FinishReason) != ""
		first := cmp.Or(text(choice.Index), strconv.Itoa(i)) == "0"
		r.readMessage(&choice.Message, first, false)
		r.readMessage(&choice.Delta, first, true)
	}
	return wire.Usage.Kind() == '{' && len(wire.Choices) == 0 && r.Failure == nil && !unreadable
}

func (r *Reply) readMessage(m *wireMessage, first, fragment bool) {
	for _, value := range [...]jsontext.Value{m.Content, m.Refusal, m.Reasoning, m.ReasoningContent} {
		if value.Kind() != 'n' && len(value) > 2 {
			r.generated += int64(len(value) - 2)
			r.pieces++
		}
	}
	for _, wire := range m.ToolCalls {
		name := cmp.Or(text(wire.Function.Name), text(wire.Custom.Name))
		arguments := cmp.Or(text(wire.Function.Arguments), text(wire.Custom.Input))
		if wire.Function.Arguments.Kind() == '{' {
			arguments = string(wire.Function.Arguments)
		}
		r.generated += int64(len(name) + len(arguments))
		r.pieces++
		if !first {
			continue
		}
		if call := r.call(text(wire.Index), text(wire.ID), fragment); call != nil {
			call.Tool, call.Arguments = cmp.Or(call.Tool, name), append(call.Arguments, arguments...)
		}
	}
}

// call finds the call that a fragment continues, or starts one. Some servers send no
// index, or the same one for every call, so a new id also starts one.
func (r *Reply) call(index, id string, fragment bool) *Call {
	for i := len(r.Calls) - 1; fragment && i >= 0; i-- {
		if call := &r.Calls[i]; call.index == index && (id == "" || call.ID == "" || call.ID == id) {
			call.ID = cmp.Or(call.ID, id)
			return call
		}
	}
	if len(r.Calls) == maxCalls {
		return nil
	}
	r.Calls = append(r.Calls, Call{ID: id, index: index})
	return &r.Calls[len(r.Calls)-1]
}

func readFailure(raw jsontext.Value) *Failure {
	var wire struct {
		Code     jsontext.Value `json:"code"`
		Message  jsontext.Value `json:"message"`
		Metadata struct {
			LimitSource jsontext.Value `json:"limit_source"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(raw, &wire, lenient()) // an error of any shape is still an error
	status, _ := strconv.Atoi(text(wire.Code))
	return &Failure{status, cmp.Or(text(wire.Message), text(raw)), text(wire.Metadata.LimitSource)}
}

// EstimateOutput is the likely count of the tokens that have been seen.
func (r *Reply) EstimateOutput() int64 {
	return max(r.pieces, (r.generated+bytesPerToken-1)/bytesPerToken)
}
