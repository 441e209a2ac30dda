package events

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what models really write: repeated keys and cut-off emoji.
func lenient() [2]jsontext.Options {
	return [2]jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
}

// A Decoder reads events, reusing its buffers. The zero value is ready.
type Decoder struct {
	json  jsontext.Decoder
	input bytes.Buffer
}

// Decode reads and checks one event. Its raw JSON fields alias data.
func Decode(data []byte) (*Event, error) {
	var e Event
	if err := new(Decoder).Decode(data, &e); err != nil {
		return nil, err
	}
	return &e, nil
}

// Decode replaces *e with the event in data. Its raw JSON fields alias data. An error
// never quotes arguments or outputs, so it is safe to log.
func (d *Decoder) Decode(data []byte, e *Event) error {
	if len(data) > MaxEventBytes {
		return fmt.Errorf("the event is %d bytes and the limit is 1 MiB; send output_hash in place of a large output", len(data))
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	*e = Event{}
	if err := d.readObject(data, e); err != nil {
		return withoutContent(err)
	}
	e.fillDefaults()
	return e.check()
}

func (d *Decoder) readObject(data []byte, e *Event) error {
	d.input = *bytes.NewBuffer(data)
	options := lenient()
	d.json.Reset(&d.input, options[:]...)
	if open, err := d.json.ReadToken(); err != nil {
		return err
	} else if open.Kind() != '{' {
		return errors.New("an event must be a JSON object")
	}
	// next slices data itself, because the library's own slice lasts only until its next call.
	next := func() ([]byte, error) {
		value, err := d.json.ReadValue()
		end := int(d.json.InputOffset())
		return data[end-len(value) : end : end], err
	}
	for d.json.PeekKind() != '}' {
		quoted, err := next()
		if err != nil {
			return err
		}
		value, err := next()
		if err != nil {
			return err
		}
		if tooDeep(value, MaxDepth-1) {
			return fmt.Errorf("the event is nested more than %d levels deep", MaxDepth)
		}
		name := unquote(quoted)
		if err := e.set(name, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[d.json.InputOffset():])) > 0 {
		return errors.New("more text follows the event; put one event in each record or line")
	}
	return nil
}

// withoutContent rewrites the library's errors, which quote keys and characters of the input.
func withoutContent(err error) error {
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the event is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: the event is cut off")
	case errors.As(err, &syntax) && len(syntax.JSONPointer) > 2*MaxDepth && bytes.Count([]byte(syntax.JSONPointer), []byte("/")) > MaxDepth:
		return fmt.Errorf("the event is nested more than %d levels deep", MaxDepth)
	case errors.As(err, &syntax):
		return fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset+1)
	}
	return err
}

func (e *Event) set(name, value []byte) error {
	if value[0] == 'n' {
		return nil
	}
	switch string(name) {
	case "type":
		return readWord(&e.Type, value, ToolCall, ToolResult, Usage, Turn, ProviderError, SessionEnd)
	case "session_id":
		return readIdentifier(&e.SessionID, value)
	case "id":
		return readIdentifier(&e.ID, value)
	case "time":
		return readTime(&e.Time, value)
	case "tenant":
		return readIdentifier(&e.Tenant, value)
	case "key_id":
		return readIdentifier(&e.KeyID, value)
	case "agent_id":
		return readIdentifier(&e.AgentID, value)
	case "turn_id":
		return readIdentifier(&e.TurnID, value)
	case "await":
		return readBool(&e.Await, value)
	case "step":
		return readIdentifier(&e.Step, value)
	case "tool":
		return readIdentifier(&e.Tool, value)
	case "call_id":
		return readIdentifier(&e.CallID, value)
	case "arguments":
		e.Arguments = value
	case "loop_key":
		e.LoopKey = value
	case "status":
		return readWord(&e.Status, value, OK, Failed, Blocked)
	case "output":
		e.Output = value
	case "output_hash":
		return readIdentifier(&e.OutputHash, value)
	case "model":
		return readIdentifier(&e.Model, value)
	case "input_tokens":
		return readCount(&e.InputTokens, value)
	case "output_tokens":
		return readCount(&e.OutputTokens, value)
	case "cache_read_tokens":
		return readCount(&e.CacheReadTokens, value)
	case "cache_write_tokens":
		return readCount(&e.CacheWriteTokens, value)
	case "cost_usd":
		e.Cost = new(Money)
		return e.Cost.UnmarshalJSON(value)
	case "byok":
		return readBool(&e.BYOK, value)
	case "upstream_cost_usd":
		e.UpstreamCost = new(Money)
		return e.UpstreamCost.UnmarshalJSON(value)
	case "response_id":
		return readIdentifier(&e.ResponseID, value)
	case "source":
		return readWord(&e.Source, value, Human, Schedule, Agent, Retry)
	case "limit_source":
		return readIdentifier(&e.LimitSource, value)
	case "message":
		e.Message = string(unquote(value))
	}
	return nil
}

func (e *Event) check() error {
	missing := ""
	switch e.Type {
	case "":
		missing = "type"
	case ToolCall, Usage:
		if e.Step == "" {
			missing = "step"
		} else if e.Type == ToolCall && e.Tool == "" {
			missing = "tool"
		}
	case ToolResult:
		if e.CallID == "" {
			missing = "call_id"
		} else if e.Status != OK && e.Status != Failed && e.Status != Blocked {
			return fmt.Errorf("status: %q is not ok, error or blocked", e.Status)
		}
	case Turn:
		if !e.Source.Fresh() && e.Source != Agent && e.Source != Retry {
			return fmt.Errorf("source: %q is not human, schedule, agent or retry", e.Source)
		}
	case ProviderError, SessionEnd:
	default:
		return fmt.Errorf("type: %q is unknown; use tool_call, tool_result, usage, turn, provider_error or session_end", e.Type)
	}
	switch {
	case missing != "":
		return fmt.Errorf("%s is required", missing)
	case e.SessionID == "":
		return errors.New("session_id is required")
	case e.Await && e.ID == "":
		return errors.New("await needs an id, which the answer carries as event_id")
	}
	return nil
}

// tooDeep reports whether JSON text nests more than limit levels.
func tooDeep(value []byte, limit int) bool {
	if len(value) <= 2*limit || value[0] == '"' {
		return false
	}
	depth := 0
	for i := 0; i < len(value); i++ {
		switch value[i] {
		case '{', '[':
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(value) && value[i] != '"'; i++ {
				if value[i] == '\\' {
					i++
				}
			}
		}
	}
	return false
}
