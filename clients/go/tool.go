package doomstop

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/doomstop/doomstop/events"
)

// A Call is a tool call that the model asked for.
type Call struct {
	Tool string
	// Arguments is JSON text, as a string or bytes, or a value to encode.
	Arguments any
	// LoopKey, unless nil, is sent in place of Arguments as the call's identity. false exempts the call.
	LoopKey any
}

// Tool returns fn, guarded.
func Tool[A, R any](s *Session, name string, fn func(context.Context, A) (R, error)) func(context.Context, A) (R, error) {
	return func(ctx context.Context, arguments A) (R, error) {
		return Run(ctx, s, Call{Tool: name, Arguments: arguments}, func() (R, error) { return fn(ctx, arguments) })
	}
}

// Run reports a call, runs fn unless the call is refused, and reports the outcome. A refusal
// is a *BlockedError, ErrUnavailable or ctx's error.
func Run[R any](ctx context.Context, s *Session, call Call, fn func() (R, error)) (output R, err error) {
	issued, err := s.issue(ctx, call)
	if err != nil {
		s.finish(issued, events.Blocked, "")
		return output, err
	}
	err = errors.New("the tool panicked")
	defer func() {
		if err != nil {
			s.finish(issued, events.Failed, err.Error())
		} else {
			s.finish(issued, events.OK, output)
		}
	}()
	return fn()
}

type issued struct {
	id, tool string
	identity string // empty if the call can never be a repeat
}

// callEvent returns the event of a call, and what its result needs to know of it.
func callEvent(id string, call Call) (*events.Event, issued) {
	event := &events.Event{Type: events.ToolCall, ID: id, CallID: id, Tool: fit(cmp.Or(call.Tool, "unnamed"))}
	it := issued{id: id, tool: event.Tool}
	var value jsontext.Value
	if call.LoopKey != nil {
		value = encode(call.LoopKey)
		event.LoopKey = value
	} else {
		value = encode(call.Arguments)
		event.Arguments = value
	}
	if len(value) == 0 || string(value) == "null" || string(event.LoopKey) == "false" {
		return event, it
	}
	it.identity = events.Fingerprint(event.Tool, events.Canonical(nil, value))
	if !fits(value) {
		event.Arguments = nil
		event.LoopKey = encode(it.identity)
	}
	return event, it
}

func (s *Session) issue(ctx context.Context, call Call) (issued, error) {
	event, it := callEvent(s.newID(), call)
	s.learn(ctx)
	s.mu.Lock()
	if !s.stepped {
		s.nextStep()
	}
	// An observe that is due may still be on its way for a few round trips.
	racing := s.repeats.issue(it, s.step, time.Now(), 4*s.client.config.AwaitTimeout)
	event.Step = events.StepNumber(s.step)
	event.Await = racing || s.asking() || s.inForce().Paused(event.Tool)
	s.emit(event)
	awaited := ""
	if event.Await {
		awaited = s.takePending()
	}
	s.mu.Unlock()

	answer, stop, err := s.verdict(ctx, awaited)
	switch {
	case err != nil:
		return it, err
	case stop != nil:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stopped = stop
		return it, &BlockedError{stop.Command}
	case answer != nil && answer.Action == events.Block && !answer.Shadow:
		return it, &BlockedError{answer.Command}
	}
	return it, nil
}

func (s *Session) finish(it issued, status events.Status, output any) {
	value := encode(output)
	if string(value) == "null" {
		value = jsontext.Value(`""`)
	}
	event := &events.Event{Type: events.ToolResult, CallID: it.id, Status: status, Output: value}
	event.Conceal()
	outcome := event.OutputHash
	if s.client.config.SendOutputs && fits(value) {
		event = &events.Event{Type: events.ToolResult, CallID: it.id, Status: status, Output: value}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The next step waits for this answer, and so has whatever advice the repeat has drawn.
	event.Await = s.repeats.finish(it, status, outcome) && s.inForce().Stop() == nil
	s.emit(event)
}

// encode returns nothing for a value that has no JSON form, which then equals no other.
func encode(value any) jsontext.Value {
	if raw, ok := value.([]byte); ok {
		value = string(raw)
	}
	// The first version's rules accept more types, such as time.Duration, and are what SDKs' struct tags expect.
	text, err := json.Marshal(value, jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	// A struct with only private fields comes out as {} whatever it holds.
	inner := reflect.Indirect(reflect.ValueOf(value))
	if err != nil || string(text) == "{}" && inner.Kind() == reflect.Struct && !inner.IsZero() {
		return nil
	}
	return text
}

// fits reports whether an event that holds the value stays well within the limits of size and depth.
func fits(value jsontext.Value) bool {
	if len(value) <= events.MaxDepth || len(value) > events.MaxEventBytes/4 {
		return len(value) <= events.MaxDepth
	}
	_, err := events.Decode([]byte(`{"type":"turn","session_id":"s","output":` + string(value) + `}`))
	return err == nil
}
