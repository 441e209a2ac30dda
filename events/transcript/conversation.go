package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// conversation is a whole session in one document: a transcript or a request body.
type conversation struct {
	ID        word           `json:"id"`
	SessionID word           `json:"session_id"`
	Tenant    word           `json:"tenant"`
	KeyID     word           `json:"key_id"`
	Source    word           `json:"source"`
	Success   flag           `json:"success"`
	Model     word           `json:"model"`
	Messages  []message      `json:"messages"`
	Input     jsontext.Value `json:"input"` // the Responses API's name for messages
	Usage     jsontext.Value `json:"usage"` // one entry per assistant message, or the session's total
	Cost      *events.Money  `json:"cost_usd"`
}

func (r *Reader) conversation(data []byte) error {
	var c conversation
	if err := unmarshal(data, &c); err != nil {
		return err
	}
	if c.Messages == nil && c.Input.Kind() == '[' {
		if err := unmarshal(c.Input, &c.Messages); err != nil {
			return within("/input", err)
		}
	}
	return r.play(&c)
}

func within(where string, err error) error { return Refuse(fmt.Errorf("%s%w", where, err)) }

// looseMessage collects a conversation that is written as a bare list of messages.
func (r *Reader) looseMessage(line int, data []byte) error {
	f := &r.file
	if f.looseBytes += len(data); f.looseBytes > maxDocument {
		return Refuse(errTooLarge)
	}
	var m message
	if err := unmarshal(data, &m); err != nil {
		return err
	}
	f.loose, f.looseLine = append(f.loose, m), cmp.Or(f.looseLine, line)
	return nil
}

func (r *Reader) flushLoose() error {
	f := &r.file
	messages, line := f.loose, f.looseLine
	if f.loose, f.looseLine, f.looseBytes = nil, 0, 0; messages == nil {
		return nil
	}
	r.item = Item{Imported: true, File: f.name, Line: line}
	return r.settle(line, r.play(&conversation{Messages: messages}))
}

// play delivers a conversation's events. An id is a hash of the conversation up to its
// event, so a log in which each request repeats the history counts every event once.
func (r *Reader) play(c *conversation) error {
	list, origins, err := c.events()
	if err != nil {
		return err
	}
	session := string(cmp.Or(c.SessionID, c.ID))
	if session == "" {
		session = r.file.nextName()
	}
	r.item.Label = Label{Source: string(c.Source), Success: c.Success.value}
	chain := strconv.FormatUint(hash(string(c.Tenant), session), 16)
	var canonical jsontext.Value
	for i := range list {
		e := &list[i]
		if canonical = canonical[:0]; e.Arguments != nil {
			canonical = events.Canonical(canonical, e.Arguments)
		}
		key := hash(chain, string(e.Type), e.Tool, e.CallID, string(canonical))
		chain = strconv.FormatUint(key, 16)
		if e.Type == events.Usage { // another run of the same steps was paid for again
			key = hash(chain, fmt.Sprint(e.InputTokens, e.OutputTokens, e.Cost))
		}
		if _, repeated := r.seen.get(key); repeated {
			continue
		}
		r.seen.put(key, struct{}{})
		e.ID = strconv.FormatUint(key, 16)
		e.SessionID, e.Tenant, e.KeyID = session, string(c.Tenant), string(c.KeyID)
		err := r.deliver(e)
		if refusal, ok := errors.AsType[Refusal](err); ok && max(len(session), len(c.Tenant), len(c.KeyID)) <= events.MaxIdentifier {
			r.report(r.item.Line, fmt.Errorf("message %d: %w", origins[i]+1, refusal.error))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// nextName names a conversation that has no id after its file.
func (f *fileState) nextName() string {
	name := f.name
	if f.unnamed++; f.unnamed > 1 {
		name += "#" + strconv.Itoa(f.unnamed)
	}
	return strings.ToValidUTF8(name[max(0, len(name)-events.MaxIdentifier):], "")
}

// events returns the conversation's events and, for each, the index of its message.
func (c *conversation) events() (list []events.Event, origins []int, err error) {
	var usages []*usage
	var total *usage
	if c.Usage.Kind() == '[' {
		err = unmarshal(c.Usage, &usages)
	} else if c.Usage.Kind() == '{' {
		err = unmarshal(c.Usage, &total)
	}
	if err != nil {
		return nil, nil, within("/usage", err)
	}
	var (
		step, lastUsage int
		idle            bool // the last message is the assistant's and calls no tool
		replying        bool // the last message is the assistant's
		measured        bool
		unnamed         []string // ids made up for calls that had none, until a result claims them
		at              = c.firstTime()
	)
	for i := range c.Messages {
		m := &c.Messages[i]
		activity, err := m.activity()
		if err != nil {
			return nil, nil, within(fmt.Sprintf("/messages/%d/content", i), err)
		}
		start := len(list)
		item := m.Role == "" && m.Type != "" && !strings.HasSuffix(string(m.Type), "_output")
		switch {
		case m.Role == "assistant" || item:
			// The Responses API spreads one reply over several items.
			if !replying || m.Type == "" || c.Input == nil {
				u := m.Usage
				if step++; step <= len(usages) {
					u = cmp.Or(u, usages[step-1])
				}
				lastUsage, measured = len(list), measured || u != nil
				list = append(list, u.event(cmp.Or(m.Model, c.Model)))
				unnamed = nil
			}
		case m.Role == "user" && len(activity) == 0:
			turn := events.Event{Type: events.Turn, Source: events.Human}
			if idle && Complaint(m.Content) {
				turn.Source = events.Retry
			}
			list = append(list, turn)
		case len(activity) == 0 && m.Role != "system" && m.Role != "developer":
			return nil, nil, Refuse(fmt.Errorf("message %d: role %.40q is not system, developer, user, assistant or tool", i+1, m.Role))
		}
		replying = m.Role == "assistant" || item
		idle = replying && len(activity) == 0
		for j, e := range activity {
			if e.CallID == "" && e.Type == events.ToolCall {
				e.CallID = fmt.Sprintf("call-%d-%d", i+1, j+1)
				unnamed = append(unnamed, e.CallID)
			} else if e.CallID == "" && len(unnamed) > 0 {
				e.CallID, unnamed = unnamed[0], unnamed[1:]
			}
			list = append(list, e)
		}
		if !m.Timestamp.at.IsZero() {
			at = m.Timestamp.at
		}
		for j := start; j < len(list); j++ {
			if list[j].Time = at; list[j].Type == events.Usage || list[j].Type == events.ToolCall {
				list[j].Step = events.StepNumber(step)
			}
			origins = append(origins, i)
		}
	}
	if total != nil && step > 0 && !measured {
		last := total.event(word(list[lastUsage].Model))
		last.Step, last.Time = list[lastUsage].Step, list[lastUsage].Time
		list[lastUsage] = last
	}
	if c.Cost != nil && *c.Cost > 0 {
		spread(*c.Cost, list)
	}
	return list, origins, nil
}

func (c *conversation) firstTime() time.Time {
	for i := range c.Messages {
		if at := c.Messages[i].Timestamp.at; !at.IsZero() {
			return at
		}
	}
	return time.Time{}
}

// spread shares a session's reported cost among its steps, by their tokens, unless any step
// has a cost of its own. What was charged beats what a price table would estimate.
func spread(cost events.Money, list []events.Event) {
	var steps []*events.Event
	var weight int64
	weigh := func(e *events.Event) int64 { return min(e.InputTokens+e.OutputTokens, 1<<32) + 1 }
	for i := range list {
		if e := &list[i]; e.Type == events.Usage {
			if e.Cost != nil && *e.Cost > 0 || e.UpstreamCost != nil {
				return
			}
			steps, weight = append(steps, e), weight+weigh(e)
		}
	}
	for _, e := range steps {
		high, low := bits.Mul64(uint64(cost), uint64(weigh(e)))
		share, _ := bits.Div64(high, low, uint64(weight))
		e.Cost = new(events.Money(share))
		cost, weight = cost-*e.Cost, weight-weigh(e)
	}
}
