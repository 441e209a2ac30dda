package hook

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/events/provider"
)

// keptAdvice is how many pieces of advice are remembered, so that none is given twice.
const keptAdvice = 32

// keptWakeUps is how many of the prompts that a model has scheduled are remembered.
const keptWakeUps = 16

// session is what a hook knows from the hooks before it.
type session struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Tenant  string `json:"tenant"`
	KeyID   string `json:"key_id"`

	Logs transcript.Follower `json:"logs"`
	// Since is when the session took over another's history. What is older is paid for.
	Since time.Time `json:"since"`

	Agents map[string]*agentState `json:"agents"`
	Calls  []*call                `json:"calls"`
	// MarksSteps is true once a hook has told of the end of a step.
	MarksSteps bool `json:"marks_steps"`

	Outbox outbox   `json:"outbox"`
	Heeded []string `json:"heeded"` // ids of the commands whose advice or warning was passed on

	// forgot is true if the session's file was damaged. What its logs hold so far was most likely reported.
	forgot bool
	// answered is true if doomstop's answer has changed the session since it was saved.
	answered bool
}

// agentState is the root agent's, under the id "", or a sub-agent's.
type agentState struct {
	steps
	Prompt  uint64 `json:"prompt"`  // the hash of the last one, until a call follows it
	Retried bool   `json:"retried"` // the last prompt was a retry, and the log has yet to show it
	// WakeUps are the hashes of the prompts that the model has asked to be sent later.
	WakeUps   []uint64 `json:"wake_ups"`
	Started   bool     `json:"started"`
	Compacted bool     `json:"compacted"` // and has made no call since
	Advice    string   `json:"advice"`    // not yet given to the model
}

func (s *session) agent(id string) *agentState {
	if s.Agents == nil {
		s.Agents = map[string]*agentState{}
	}
	if s.Agents[id] == nil {
		s.Agents[id] = &agentState{}
	}
	return s.Agents[id]
}

// inquiry is what a hook has to ask of doomstop.
type inquiry struct {
	notice
	// question is the event whose answer is waited for, or nil.
	question *events.Event
	// pending is the call that is about to run, or nil.
	pending *call
}

// record queues what a notice tells.
func (s *session) record(n notice) inquiry {
	var question *events.Event
	var pending *call
	switch n.stage {
	case promptGiven:
		question = s.beginTurn(n)
	case subAgentStart:
		s.agent(n.agentID).Started = true
		s.queue(events.Event{Type: events.Turn, Source: events.Agent, AgentID: n.agentID})
	case beforeCall:
		pending = s.beginCall(n)
		n.agentID = pending.AgentID
		question = new(pending.event(n.call))
	case afterCall:
		n.agentID = s.endCall(n)
	case afterStep:
		s.MarksSteps = true
		s.agent(n.agentID).endStep()
		if len(s.Outbox.Events) > 0 { // the log had news, which may stop the run before its next request
			question = &events.Event{Type: events.Ping, AgentID: n.agentID}
		}
	case compaction:
		s.compact(n.agentID)
	case turnEnd:
		s.agent(n.agentID).endStep()
		question = &events.Event{Type: events.Ping, AgentID: n.agentID}
	case sessionEnd:
		s.queue(events.Event{Type: events.SessionEnd})
	}

	return s.inquire(n, question, pending)
}

// unguarded is the message by which doomstop learns that a session's hooks report nothing.
const unguarded = "the hook cannot keep its files"

// recordWithoutFiles is for a hook that will not be remembered. A later one may find the same
// work in the log, so this reports none. It only begins turns, and asks about stops that stand.
func (s *session) recordWithoutFiles(n notice) inquiry {
	switch n.stage {
	case promptGiven:
		return s.inquire(n, s.beginTurn(n), nil)
	case beforeCall:
		return s.inquire(n, &events.Event{Type: events.Ping, AgentID: n.agentID, Message: unguarded}, nil)
	}
	return inquiry{notice: n}
}

func (s *session) inquire(n notice, question *events.Event, pending *call) inquiry {
	if question != nil {
		s.complete(question)
		s.Outbox.add(question)
	}
	return inquiry{notice: n, question: question, pending: pending}
}

// ask sends what is queued, and returns the verdict. An error means that events stay unsent.
func (s *session) ask(ctx context.Context, in inquiry, server *server) (verdict, error) {
	// At the end of a turn no later hook may come, so it is worth a wait to try.
	insist := in.stage == turnEnd || in.stage == sessionEnd
	commands, err := s.Outbox.send(ctx, server, in.question, insist)
	s.takeAdvice(commands)
	v := s.judge(in.notice, refusalOf(in.question, commands), in.pending)
	if v.refusal == "" {
		v.notice = s.takeWarning(in.notice, commands)
	}
	s.answered = s.answered || v != verdict{} || err != nil
	return v, err
}

// judge turns a refusal, which may be nil, and any advice that is due into a verdict.
func (s *session) judge(n notice, refusal *events.Command, pending *call) verdict {
	var v verdict
	if refusal != nil {
		v.stop = refusal.Action == events.Stop
		v.refusal = explain(refusal)
		v.notice = refusal.Notice
	}
	a := s.agent(n.agentID)
	switch {
	case refusal != nil && pending != nil:
		s.settle(pending)
		s.queue(events.Event{Type: events.ToolResult, AgentID: pending.AgentID, CallID: pending.ID, Status: events.Blocked})
		v.refusal = strings.TrimSpace(v.refusal + " " + a.Advice)
		a.Advice = ""
	case n.stage == afterCall && a.Advice != "":
		v.advice = "[doomstop] " + a.Advice
		a.Advice = ""
	}
	return v
}

func explain(refusal *events.Command) string {
	if refusal.Action == events.Stop {
		return strings.TrimSpace("[doomstop] Stopped (" + string(refusal.Reason) + "). " + refusal.Message)
	}
	return "[doomstop] " + refusal.Message
}

// refusalOf returns the block or the stop that answers a question, or nil.
func refusalOf(question *events.Event, commands []events.Command) *events.Command {
	if question == nil {
		return nil
	}
	var answer, standing *events.Command
	for i := range commands {
		c := &commands[i]
		stops := c.Action == events.Stop && !c.Shadow
		switch {
		case stops && (c.Scope == events.ScopeKey || c.Scope == events.ScopeTenant):
			return c
		case c.EventID == question.ID:
			answer = c
		case stops && (c.Scope == events.ScopeSession || c.AgentID == question.AgentID):
			standing = c
		}
	}
	switch {
	case answer == nil && question.Type != events.Turn: // a turn may have lifted the stop
		return standing
	case answer != nil && !answer.Shadow && (answer.Action == events.Block || answer.Action == events.Stop):
		return answer
	}
	return nil
}

// takeAdvice keeps advice for the next hook that can speak to the model. No hook can change the
// model, so the notice of an escalation is left out.
func (s *session) takeAdvice(commands []events.Command) {
	for _, c := range commands {
		if c.Advice == "" || c.Model != "" || c.Shadow || slices.Contains(s.Heeded, c.ID) {
			continue
		}
		s.Heeded = appendRecent(s.Heeded, c.ID, keptAdvice)
		s.agent(c.AgentID).Advice = c.Advice
		s.answered = true
	}
}

// takeWarning returns, once, the notice that a cap on cost is near. It waits for a hook of the root
// agent whose answer every agent shows.
func (s *session) takeWarning(n notice, commands []events.Command) string {
	shown := n.stage == beforeCall || n.stage == afterCall || n.stage == turnEnd
	for _, c := range commands {
		if c.Action != events.Observe || c.Notice == "" || slices.Contains(s.Heeded, c.ID) {
			continue
		}
		// A prompt has started the count again, and the server still repeats the warning.
		outdated := c.Rule == events.UnattendedCost && n.stage == promptGiven
		if outdated || shown && n.agentID == "" {
			s.Heeded = appendRecent(s.Heeded, c.ID, keptAdvice)
			s.answered = true
		}
		if shown && n.agentID == "" {
			return c.Notice
		}
	}
	return ""
}

// beginTurn returns the turn that a prompt begins, or nil for a notice that is passed as one.
func (s *session) beginTurn(n notice) *events.Event {
	source := provider.UserMessage(n.prompt).Prompt
	if source == "" {
		return nil
	}
	a := s.agent(n.agentID)
	prompt := xxhash.Sum64String(n.prompt)
	isWakeUp := slices.Contains(a.WakeUps, xxhash.Sum64String(strings.TrimSpace(n.prompt)))
	switch {
	case n.agentID != "" && a.Started: // the turn that its start has reported
		a.Started = false
		return nil
	case n.agentID != "" || source == events.Human && (n.automatic || isWakeUp):
		source = events.Agent
	case source == events.Human && prompt == a.Prompt && n.prompt != "": // a harness, or a person's "go on"
		source = events.Unknown
	}
	a.Prompt = prompt
	a.Retried = source == events.Retry || source == events.Unknown
	a.Advice = ""
	a.endStep()
	// A call that was interrupted before any hook must not be taken for a later one like it.
	s.Calls = slices.DeleteFunc(s.Calls, func(c *call) bool { return c.AgentID == n.agentID && !c.Hooked })
	turn := &events.Event{Type: events.Turn, Source: source, AgentID: n.agentID}
	if source == events.Unknown {
		turn.Output, _ = jsontext.AppendQuote(nil, n.prompt) // invalid UTF-8 becomes U+FFFD
	}
	return turn
}

// compact reports a compaction once, although two hooks and a log may tell of it.
func (s *session) compact(agentID string) {
	a := s.agent(agentID)
	if !a.Compacted {
		s.queue(events.Event{Type: events.Compaction, AgentID: agentID})
	}
	a.Compacted = true
}

func (s *session) queue(e events.Event) {
	s.complete(&e)
	s.Outbox.add(&e)
}

// complete makes an event the session's, and keeps its outputs and text on this machine.
func (s *session) complete(e *events.Event) {
	e.SessionID = s.ID
	e.Tenant = s.Tenant
	e.KeyID = s.KeyID
	e.Via = events.ViaHook
	if e.ID == "" {
		e.ID = rand.Text()
	}
	if e.Time.IsZero() {
		e.Time = time.Now().UTC()
	}
	e.Conceal()
}
