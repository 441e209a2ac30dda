package events

import (
	"bytes"
	"errors"
	"fmt"
)

// A Decoder reads events. The zero value is ready.
type Decoder struct {
	// Borrow makes an event's own ids (session, event, call, response, output hash) alias its data too.
	Borrow bool
	// names holds recent tenants, tools and the like, so that a repeat needs no allocation.
	names [512]string
}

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
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	*e = Event{}
	if err := d.readObject(data, e); err != nil {
		return err
	}
	e.fillDefaults()
	return e.check()
}

func (d *Decoder) readObject(data []byte, e *Event) error {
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
	for more := s.peek() != '}'; more; more = s.take(',') {
		name, value, ok := s.member(MaxDepth - 1)
		if !ok {
			return s.err()
		}
		if err := d.set(e, name.text(), value); err != nil {
			return fmt.Errorf("%s: %w", name.text(), err)
		}
	}
	if !s.take('}') {
		return s.err()
	}
	if len(bytes.TrimSpace(data[s.i:])) > 0 {
		return errors.New("more text follows the event; put one event in each record or line")
	}
	return nil
}

func (d *Decoder) set(e *Event, name []byte, value token) error {
	if value.raw[0] == 'n' {
		return nil
	}
	switch string(name) {
	case "type":
		return readName(d, &e.Type, value)
	case "session_id":
		return d.readID(&e.SessionID, value)
	case "id":
		return d.readID(&e.ID, value)
	case "time":
		return readTime(&e.Time, value)
	case "tenant":
		return readName(d, &e.Tenant, value)
	case "key_id":
		return readName(d, &e.KeyID, value)
	case "agent_id":
		return readName(d, &e.AgentID, value)
	case "turn_id":
		return readName(d, &e.TurnID, value)
	case "await":
		return readBool(&e.Await, value)
	case "step":
		return readName(d, &e.Step, value)
	case "tool":
		return readName(d, &e.Tool, value)
	case "call_id":
		return d.readID(&e.CallID, value)
	case "arguments":
		e.Arguments = value.raw
	case "loop_key":
		e.LoopKey = value.raw
	case "status":
		return readName(d, &e.Status, value)
	case "output":
		e.Output = value.raw
	case "output_hash":
		return d.readID(&e.OutputHash, value)
	case "output_sketch":
		return d.readDigest(&e.OutputSketch, value)
	case "text":
		e.Text = value.raw
	case "text_digest":
		return d.readDigest(&e.TextDigest, value)
	case "model":
		return readName(d, &e.Model, value)
	case "input_tokens":
		return readCount(&e.InputTokens, value)
	case "output_tokens":
		return readCount(&e.OutputTokens, value)
	case "cache_read_tokens":
		return readCount(&e.CacheReadTokens, value)
	case "cache_write_tokens":
		return readCount(&e.CacheWriteTokens, value)
	case "provider":
		return readName(d, &e.Provider, value)
	case "service_tier":
		return readName(d, &e.ServiceTier, value)
	case "speed":
		return readName(d, &e.Speed, value)
	case "region":
		return readName(d, &e.Region, value)
	case "estimated":
		return readBool(&e.Estimated, value)
	case "cost_usd":
		e.Cost = new(Money)
		return e.Cost.UnmarshalText(value.text())
	case "byok":
		return readBool(&e.BYOK, value)
	case "upstream_cost_usd":
		e.UpstreamCost = new(Money)
		return e.UpstreamCost.UnmarshalText(value.text())
	case "response_id":
		return d.readID(&e.ResponseID, value)
	case "source":
		return readName(d, &e.Source, value)
	case "limit_source":
		return readIdentifier(&e.LimitSource, value)
	case "message":
		e.Message = string(value.text())
	}
	return nil
}

func (e *Event) check() error {
	missing := ""
	switch e.Type {
	case "":
		missing = "type"
	case ToolCall, Usage, Text:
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
	case Compaction, ProviderError, SessionEnd:
	default:
		return fmt.Errorf("type: %q is unknown; use tool_call, tool_result, usage, text, turn, compaction, provider_error or session_end", e.Type)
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
