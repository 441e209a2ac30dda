package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

const (
	// maxOpenCalls is how many calls of one step can be paired with their results.
	maxOpenCalls = 1024
	// maxTracks is how many agents are sure to be remembered while other files are read.
	maxTracks = 1 << 14
)

// A track turns what one agent of a session did into events, whatever the format. It numbers
// the steps, pairs results with calls, and gives each event an id that is a hash of all before it.
type track struct {
	Tenant, KeyID, Session, Agent string
	// At is the time of the events to come.
	At time.Time
	// Earlier is the time of the message before that, where a format needs it.
	Earlier time.Time

	Step int
	// Chain is the hash of all so far, and StepChain what it was when the step began.
	Chain, StepChain uint64
	// Replying is true until something answers the step.
	Replying bool
	Charged  bool
	Reply    reply
	Spoke    bool
	Calls    []openCall

	Prompts   []uint64
	Worked    bool // a tool was called since the last prompt
	Compacted bool // nothing has happened since a compaction
	// WakeUps are the prompts that the model has asked to be sent later.
	WakeUps []uint64
	// CallsInText is true for an agent that writes its calls as text, and UnsureOfCalls for one
	// that may, since it has made no other. Its results then come as user messages.
	CallsInText, UnsureOfCalls bool
}

// reply is what a log calls the latest step, which tells it from the next one.
type reply struct {
	MessageID, RequestID string
	InputTokens          int64
}

// openCall is a call of the latest step.
type openCall struct {
	GivenID, ID, Tool string
	Answered          bool
	Upstream          bool
}

// trackOf returns the track of an agent whose log is spread over many documents.
func (r *Reader) trackOf(session, agent string) *track {
	key := hash(session, agent)
	t, ok := r.tracks.get(key)
	if !ok {
		t = &track{Session: session, Agent: agent, Chain: key}
		r.tracks.put(key, t)
	}
	return t
}

// setTime moves the track to a document's time, if it has one.
func (t *track) setTime(r *Reader, timestamp gjson.Result) error {
	at, err := timeOf(timestamp)
	if err != nil {
		return err
	}
	t.At = cmp.Or(at, t.At)
	return r.reach(t)
}

// beginStep starts the model's next reply.
func (t *track) beginStep(r *Reader) error {
	err := r.flushText()
	t.Step++
	t.Chain = extend(t.Chain, "step")
	t.StepChain = t.Chain
	t.Replying = true
	t.Charged = false
	t.Spoke = false
	t.Compacted = false
	t.Calls = t.Calls[:0]
	return err
}

// add delivers a message. One of the model's belongs to the step that was last begun.
func (t *track) add(r *Reader, m provider.Message) error {
	if m.Unread != "" {
		return unreadCalls(m.Unread)
	}
	if m.Role == provider.ModelRole {
		if err := t.say(r, m.Text); err != nil {
			return err
		}
	} else if m.Role != provider.SystemRole {
		t.Replying = false
	}
	if m.Compaction {
		if err := t.compact(r); err != nil {
			return err
		}
	}
	for _, call := range m.Calls {
		if err := t.call(r, call); err != nil {
			return err
		}
	}
	for _, result := range m.Results {
		if err := t.result(r, result.With(m)); err != nil {
			return err
		}
	}
	if m.Prompt != "" {
		return t.prompt(r, m, m.Shown())
	}
	return nil
}

func unreadCalls(part string) error {
	return Refuse(fmt.Errorf("%.40q holds tool calls in a form that doomstop cannot read; convert the document to events", part))
}

// heldText is what a model has said in a step. It goes out as one event, when anything else happens.
type heldText struct {
	speaker *track
	at      time.Time
	parts   []string
}

func (t *track) say(r *Reader, text string) error {
	if t.Spoke || strings.TrimSpace(text) == "" {
		return nil
	}
	var err error
	if r.held.speaker != t {
		err = r.flushText()
		r.held = heldText{speaker: t, at: t.At}
	}
	r.held.parts = append(r.held.parts, text)
	return err
}

func (r *Reader) flushText() error {
	held := r.held
	if held.speaker == nil {
		return nil
	}
	r.held = heldText{}
	t := held.speaker
	t.Spoke = true
	e := events.Event{Type: events.Text, Time: held.at, Step: events.StepNumber(t.Step), Text: quote(strings.Join(held.parts, "\n"))}
	return t.deliver(r, e, extend(t.StepChain, "text"))
}

// usage charges the step. Figures with no response id take the place of the step's earlier ones.
func (t *track) usage(r *Reader, e events.Event) error {
	e.Type = events.Usage
	e.Step = events.StepNumber(t.Step)
	e.ResponseID = cmp.Or(e.ResponseID, hex(t.StepChain))
	t.Charged = true
	figures, err := new(e.AsPart()).Encode()
	if err != nil {
		return Refuse(err)
	}
	r.seen.add(extend(t.StepChain, "counted"))
	return t.deliver(r, e, extend(t.StepChain, e.ResponseID, string(figures)))
}

// freeStep marks a step of which the log has no usage, unless an earlier document had it.
func (t *track) freeStep(r *Reader, model string) error {
	e := freeUsage(model)
	e.Step = events.StepNumber(t.Step)
	return t.deliver(r, *e, extend(t.StepChain, "counted"))
}

func (t *track) compact(r *Reader) error {
	if t.Compacted { // logs mark a compaction, and then hold its summary
		return nil
	}
	t.Compacted = true
	return t.advance(r, events.Event{Type: events.Compaction})
}

// call gives a call an id of its own if it has none, or shares one with another of its step.
func (t *track) call(r *Reader, call provider.ToolCall) error {
	open := openCall{GivenID: strings.Clone(call.ID), ID: fitID(call.ID), Tool: strings.Clone(call.Tool), Upstream: call.Upstream}
	if call.ID == "" || slices.ContainsFunc(t.Calls, func(c openCall) bool { return c.GivenID == call.ID }) {
		open.ID = fmt.Sprintf("call-%d-%d", t.Step, len(t.Calls)+1)
	}
	if len(t.Calls) < maxOpenCalls {
		t.Calls = append(t.Calls, open)
	}
	t.Worked = true
	t.UnsureOfCalls = false
	if prompt := call.WakeUp(); prompt != "" {
		t.WakeUps = append(t.WakeUps[max(0, len(t.WakeUps)+1-keptPrompts):], hash(prompt))
	}
	e := call.Event()
	e.Tool = fitID(cmp.Or(e.Tool, "unnamed"))
	e.CallID = open.ID
	e.Step = events.StepNumber(t.Step)
	return t.advance(r, e)
}

// result answers the first open call that has its id or, failing that, its tool's name.
func (t *track) result(r *Reader, result provider.ToolResult) error {
	e := result.Event()
	e.CallID = fitID(e.CallID)
	sameID := func(c openCall) bool {
		return !c.Answered && (c.GivenID == result.CallID || c.GivenID == "" || result.CallID == "")
	}
	i := slices.IndexFunc(t.Calls, func(c openCall) bool { return sameID(c) && c.Tool == result.Tool })
	if i < 0 {
		i = slices.IndexFunc(t.Calls, sameID)
	}
	if i >= 0 {
		t.Calls[i].Answered = true
		e.CallID = t.Calls[i].ID
	}
	if e.CallID == "" { // it answers no call that we know of, and so says nothing
		return nil
	}
	return t.advance(r, e)
}

// withImages adds to a result the images that a log keeps apart from its text. Without them, each
// new screenshot would look like the last.
func withImages(result provider.ToolResult, images gjson.Result) provider.ToolResult {
	if images.String() == "" || images.Raw == "[]" {
		return result
	}
	return result.With(provider.Message{Role: provider.ToolRole, Attached: hash(images.Raw)})
}

// awaits reports whether a call of the latest step has that id, and no result yet.
func (t *track) awaits(id string) bool {
	return slices.ContainsFunc(t.Calls, func(c openCall) bool { return !c.Answered && c.GivenID == id })
}

// fitID shortens a call id in which a provider has packed its model's reasoning.
func fitID(id string) string {
	if len(id) > events.MaxIdentifier {
		return hex(hash(id))
	}
	return strings.Clone(id)
}

// advance delivers an event on which the ids of all later ones depend.
func (t *track) advance(r *Reader, e events.Event) error {
	if err := r.flushText(); err != nil {
		return err
	}
	var arguments []byte
	if e.Arguments != nil {
		arguments = events.Canonical(nil, e.Arguments)
	}
	t.Chain = extend(t.Chain, string(e.Type), e.Tool, e.CallID, string(arguments))
	return t.deliver(r, e, t.Chain)
}

// deliver passes an event on unless it has been seen, so a log that repeats its history counts once.
func (t *track) deliver(r *Reader, e events.Event, key uint64) error {
	if !r.seen.add(key) {
		return nil
	}
	r.item.Imported = true
	e.ID = hex(key)
	e.Tenant = t.Tenant
	e.KeyID = t.KeyID
	e.SessionID = t.Session
	e.AgentID = t.Agent
	e.Time = cmp.Or(e.Time, t.At)
	return r.deliver(&e)
}
