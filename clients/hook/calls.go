package hook

import (
	"cmp"
	"crypto/rand"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

const (
	// keptCalls is how many calls can wait for their result, or for the log to catch up.
	keptCalls = 128
	// maxArguments is the size past which arguments are sent as a digest.
	maxArguments = 128 << 10
)

// call joins what the hooks and the log say of one tool call, so that it is reported once.
type call struct {
	ID      string `json:"id"`
	AgentID string `json:"agent_id"`
	Step    int    `json:"step"`
	Tool    string `json:"tool"`
	// Content is a hash of the tool and its arguments, for an agent whose hooks have no call id.
	Content uint64 `json:"content"`

	Hooked   bool `json:"hooked"`
	Answered bool `json:"answered"`
	// LogID is set once the log has the call, and LogAnswered once it has the result.
	LogID       string `json:"log_id"`
	LogAnswered bool   `json:"log_answered"`
	// Arguments are kept until a hook is told of the call, in case none ever is.
	Arguments jsontext.Value `json:"arguments"`
	// Nameless is true if the hook had no id for it.
	Nameless bool `json:"nameless"`
	// Result is what a hook was given for a call that a script made, until the log says whether it failed.
	Result *heldResult `json:"result"`
}

type heldResult struct {
	Status events.Status `json:"status"`
	Hash   string        `json:"hash"`
	Sketch string        `json:"sketch"`
}

func contentOf(tool string, arguments jsontext.Value) uint64 {
	return xxhash.Sum64String(tool) ^ xxhash.Sum64(events.Canonical(nil, withoutDescription(arguments)))
}

// event is the call as the hook or the log gave it.
func (c *call) event(given provider.ToolCall) events.Event {
	e := given.Event()
	e.Tool = shortName(cmp.Or(e.Tool, "unnamed"))
	e.Arguments = bounded(given.Tool, withoutDescription(given.Arguments))
	e.CallID = c.ID
	e.AgentID = c.AgentID
	e.Step = events.StepNumber(c.Step)
	return e
}

// bounded replaces arguments that an event cannot hold with a digest of them.
func bounded(tool string, arguments jsontext.Value) jsontext.Value {
	if len(arguments) == 0 {
		return nil
	}
	if len(arguments) <= maxArguments {
		return arguments
	}
	return jsontext.Value(`"sha256:` + events.Fingerprint(tool, events.Canonical(nil, arguments)) + `"`)
}

// shortName replaces a name that an event cannot hold with a digest of it.
func shortName(name string) string {
	if len(name) > events.MaxIdentifier {
		return events.DeriveID(name)
	}
	return name
}

func (s *session) addCall(c *call) {
	s.Calls = appendRecent(s.Calls, c, keptCalls)
}

// firstCall returns the oldest call that matches, or nil.
func (s *session) firstCall(matches func(*call) bool) *call {
	if i := slices.IndexFunc(s.Calls, matches); i >= 0 {
		return s.Calls[i]
	}
	return nil
}

// openCall finds the unanswered call that a notice is about. Without an id it goes by the
// arguments or, since another hook may have changed those, by the tool.
func (s *session) openCall(n notice, hooked bool) *call {
	open := func(c *call) bool { return c.Hooked == hooked && !c.Answered }
	if n.call.ID != "" {
		return s.firstCall(func(c *call) bool { return open(c) && c.ID == shortName(n.call.ID) && c.AgentID == n.agentID })
	}
	content := contentOf(n.call.Tool, n.call.Arguments)
	return cmp.Or(
		s.firstCall(func(c *call) bool { return open(c) && c.Content == content }),
		s.firstCall(func(c *call) bool { return open(c) && c.Tool == n.call.Tool }),
	)
}

// beginCall notes a call that is about to run.
func (s *session) beginCall(n notice) *call {
	c := s.openCall(n, false)
	if c == nil {
		c = &call{
			ID:       shortName(cmp.Or(n.call.ID, rand.Text())),
			AgentID:  n.agentID,
			Step:     s.agent(n.agentID).ofUnloggedCall(s.stepContinues(n)),
			Tool:     n.call.Tool,
			Content:  contentOf(n.call.Tool, n.call.Arguments),
			Nameless: n.call.ID == "",
		}
		s.addCall(c)
	}
	c.Hooked = true
	c.Arguments = nil
	a := s.agent(c.AgentID)
	a.enter(c.Step)
	a.Prompt = 0
	a.Started = false
	a.Compacted = false
	if prompt := n.call.WakeUp(); prompt != "" {
		a.WakeUps = appendRecent(a.WakeUps, xxhash.Sum64String(prompt), keptWakeUps)
	}
	return c
}

// stepContinues reports whether a call that follows a result is of the same reply.
func (s *session) stepContinues(n notice) bool {
	if s.MarksSteps {
		return true
	}
	a := s.agent(n.agentID)
	// A hook may not be installed, and a log may not be written. Neither may hide a loop in one endless step.
	content := contentOf(n.call.Tool, n.call.Arguments)
	repeats := s.firstCall(func(c *call) bool { return c.isOf(n.agentID, a.Current) && c.Answered && c.Content == content }) != nil
	openInLog := a.Waiting == a.Current
	return (n.marksSteps || openInLog) && !repeats
}

func (c *call) isOf(agentID string, step int) bool { return c.AgentID == agentID && c.Step == step }

// A script is a call that passes no hook, and makes calls that do. The log has the script and
// the hooks have its calls, which are reported in its place.
func (c *call) mayBeScript() bool   { return !c.Hooked && !c.LogAnswered }
func (c *call) mayBeInScript() bool { return c.Hooked && c.LogID == "" && !c.Nameless }

// endCall reports a call's result, unless the log has or will. It returns who made the call.
func (s *session) endCall(n notice) (agentID string) {
	c := s.openCall(n, true)
	if c == nil {
		return n.agentID
	}
	result := n.result.Event()
	switch {
	case n.resultInLog && c.LogID != "":
		s.agent(c.AgentID).Answered = true
	case n.resultInLog && s.firstCall(func(script *call) bool { return script.isOf(c.AgentID, c.Step) && script.mayBeScript() }) != nil:
		result.Conceal()
		c.Result = &heldResult{Status: result.Status, Hash: result.OutputHash, Sketch: result.OutputSketch}
		s.agent(c.AgentID).Answered = true
	default:
		s.answer(c, result)
	}
	return c.AgentID
}

func (s *session) answer(c *call, result events.Event) {
	s.settle(c)
	result.CallID = c.ID
	result.AgentID = c.AgentID
	s.queue(result)
}

func (s *session) settle(c *call) {
	c.Answered = true
	c.Result = nil
	if a := s.agent(c.AgentID); a.Current == c.Step {
		a.Answered = true
	}
}
