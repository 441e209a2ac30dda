package events

import (
	"bytes"
	"errors"
	"fmt"
)

// A Decoder reads events. The zero value is ready.
type Decoder struct {
	// Borrow makes an event's own ids (session, event, turn, call, response, output hash) alias its data too.
	Borrow bool
	// names holds recent tenants, tools and the like, so that a repeat needs no allocation.
	names [1 << nameBits]string
}

const nameBits = 11

var byteOrderMark = []byte("\ufeff")

// Decode reads and checks one event. Its raw JSON fields alias data.
func Decode(data []byte) (*Event, error) {
	var e Event
	if err := (*Decoder)(nil).Decode(data, &e); err != nil {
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
	data = bytes.TrimPrefix(data, byteOrderMark)
	*e = Event{}
	if err := d.readObject(data, e, 0); err != nil {
		return err
	}
	e.fillDefaults()
	return e.check()
}

// SessionOf returns the session_id that Decode would find, and reads no further. It may alias data.
// For an event that Decode refuses, it means nothing.
func SessionOf(data []byte) []byte {
	for name, value := range (token{raw: bytes.TrimPrefix(data, byteOrderMark)}).members() {
		if string(name.text()) != "session_id" || value.isNull() {
			continue
		}
		if id, _ := identifier(value); len(id) > 0 {
			return id
		}
	}
	return nil
}

// readObject reads an event or, at a depth above 0, a part of one.
func (d *Decoder) readObject(data []byte, e *Event, depth int) error {
	s := scanner{data: data}
	switch {
	case s.atEnd():
		return errors.New("the event is empty")
	case s.take('{'):
	case s.peek() == '[' || s.value(0):
		return errors.New("an event must be a JSON object")
	default:
		return s.err()
	}
	hasOthers := false
	for more := s.peek() != '}'; more; more = s.take(',') {
		name, value, ok := s.member(MaxDepth - 1)
		if !ok {
			return s.err()
		}
		if value.isNull() {
			continue
		}
		known, err := d.setField(e, name.text(), value)
		if !known {
			known, err = d.setUsageField(e, name.text(), value, depth)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name.text(), err)
		}
		hasOthers = hasOthers || !known
	}
	if !s.take('}') {
		return s.err()
	}
	if len(bytes.TrimSpace(data[s.i:])) > 0 {
		return errors.New("more text follows the event; put one event in each record or line")
	}
	if hasOthers && e.Type == Usage {
		return readOtherSpellings(e, token{raw: data})
	}
	return nil
}

// setField reports whether the name is that of a field.
func (d *Decoder) setField(e *Event, name []byte, value token) (bool, error) {
	var err error
	switch string(name) {
	case "type":
		err = readName(d, &e.Type, value)
	case "session_id":
		earlier := e.SessionID
		err = d.readID(&e.SessionID, value)
		if earlier != "" && earlier != e.SessionID {
			err = errors.New("is given twice, with different values")
		}
	case "id":
		err = d.readID(&e.ID, value)
	case "time":
		err = readTime(&e.Time, value)
	case "tenant":
		err = readName(d, &e.Tenant, value)
	case "key_id":
		err = readName(d, &e.KeyID, value)
	case "agent_id":
		err = readName(d, &e.AgentID, value)
	case "turn_id":
		err = d.readID(&e.TurnID, value)
	case "await":
		err = readBool(&e.Await, value)
	case "via":
		readVia(&e.Via, value)
	case "span":
		e.Span = readSpan(value)
	case "step":
		err = readName(d, &e.Step, value)
	case "tool":
		err = readName(d, &e.Tool, value)
	case "call_id":
		err = d.readID(&e.CallID, value)
	case "arguments":
		e.Arguments = value.raw
	case "loop_key":
		e.LoopKey = value.raw
	case "status":
		err = readName(d, &e.Status, value)
	case "output":
		e.Output = value.raw
	case "output_hash":
		err = d.readID(&e.OutputHash, value)
	case "output_sketch":
		err = d.readDigest(&e.OutputSketch, value)
	case "text":
		e.Text = value.raw
	case "text_digest":
		err = d.readDigest(&e.TextDigest, value)
	case "action_digest":
		err = d.readDigest(&e.ActionDigest, value)
	case "response_id":
		err = d.readID(&e.ResponseID, value)
	case "source":
		err = readName(d, &e.Source, value)
	case "limit_source":
		err = readIdentifier(&e.LimitSource, value)
	case "message":
		e.Message = string(value.text())
	default:
		return false, nil
	}
	return true, err
}

// readVia ignores any value but its own two, since a producer may use the name for something else.
func readVia(into *Via, value token) {
	switch string(value.text()) {
	case string(ViaGateway):
		*into = ViaGateway
	case string(ViaHook):
		*into = ViaHook
	}
}

// check tests what no single field can show.
func (e *Event) check() error {
	if err := e.checkFieldsOfType(); err != nil {
		return err
	}
	if e.SessionID == "" {
		return errors.New("session_id is required")
	}
	if e.countParts() > MaxParts {
		return fmt.Errorf("parts: an event may have %d", MaxParts)
	}
	if e.Await && e.ID == "" {
		return errors.New("await needs an id, which the answer carries as event_id")
	}
	return nil
}

func (e *Event) checkFieldsOfType() error {
	switch e.Type {
	case "":
		return errors.New("type is required")
	case ToolCall, Usage, Text:
		if e.Step == "" {
			return errors.New("step is required")
		}
		if e.Type == ToolCall && e.Tool == "" {
			return errors.New("tool is required")
		}
	case ToolResult:
		if e.CallID == "" {
			return errors.New("call_id is required")
		}
		if e.Status != OK && e.Status != Failed && e.Status != Blocked {
			return fmt.Errorf("status: %q is not ok, error or blocked", e.Status)
		}
	case Turn:
		if !e.Source.Fresh() && e.Source != Agent && e.Source != Retry && e.Source != Unknown {
			return fmt.Errorf("source: %q is not human, schedule, agent, retry or unknown", e.Source)
		}
	case Compaction, ProviderError, SessionEnd, Ping:
	default:
		return fmt.Errorf("type: %q is unknown; use tool_call, tool_result, usage, text, turn, compaction, provider_error, session_end or ping", e.Type)
	}
	return nil
}
