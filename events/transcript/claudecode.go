package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// claudeLine is a user or assistant line of a Claude Code session file.
type claudeLine struct {
	Session   word          `json:"sessionId"`
	SessionID word          `json:"session_id"` // as --output-format stream-json spells it
	Agent     word          `json:"agentId"`
	Parent    word          `json:"parent_tool_use_id"`
	UUID      word          `json:"uuid"`
	Sidechain flag          `json:"isSidechain"`
	Meta      flag          `json:"isMeta"`
	Summary   flag          `json:"isCompactSummary"`
	Timestamp instant       `json:"timestamp"`
	Cost      *events.Money `json:"costUSD"`
	Message   message       `json:"message"`
}

// claudeCode is what outlasts a line, and a file: a reply spans several lines, and the
// files of sub-agents and of resumed sessions repeat lines of their parent's.
type claudeCode struct {
	steps   recent[int32] // by session and agent
	replies recent[reply] // by session and message id
}

type reply struct {
	agent uint64
	step  int32
}

func (r *Reader) claudeLine(kind word, data []byte) error {
	if kind != "user" && kind != "assistant" {
		return nil
	}
	var l claudeLine
	if err := unmarshal(data, &l); err != nil {
		return err
	}
	m := &l.Message
	session, agent := string(cmp.Or(l.Session, l.SessionID)), string(cmp.Or(l.Agent, l.Parent))
	if agent == "" && l.Sidechain.yes() {
		agent = "sidechain"
	}
	if session == "" {
		return Refuse(errors.New("a Claude Code line needs a sessionId"))
	}
	if m.Model == "<synthetic>" { // Claude Code's own words, such as an API error
		return nil
	}
	list, err := m.activity()
	if err != nil {
		return within("/message/content", err)
	}
	line := cmp.Or(string(l.UUID), strconv.FormatUint(hash(string(data)), 16))
	var step events.Step
	if kind == "assistant" {
		id := cmp.Or(string(m.ID), line)
		n, own := r.claude.step(session, agent, id)
		if !own {
			return nil
		}
		step = events.StepNumber(n)
		// Every line of a reply repeats its usage, which the fold counts once, at its largest.
		u := m.Usage.event(m.Model)
		u.ResponseID, u.Cost = id, cmp.Or(l.Cost, u.Cost)
		list = append([]events.Event{u}, list...)
	} else if len(list) == 0 && l.prompts() {
		list = append(list, events.Event{Type: events.Turn})
	}
	for _, e := range list {
		identity := cmp.Or(e.CallID, line)
		if e.Type == events.Usage {
			identity = fmt.Sprint(e.ResponseID, e.InputTokens, e.OutputTokens, e.Cost)
		}
		key := hash(session, string(e.Type), identity)
		if _, repeated := r.seen.get(key); repeated {
			continue
		}
		r.seen.put(key, struct{}{})
		e.ID, e.SessionID, e.AgentID, e.Time = strconv.FormatUint(key, 16), session, agent, l.Timestamp.at
		if e.Type != events.ToolResult {
			e.Step = step
		}
		if err := r.deliver(&e); err != nil {
			return err
		}
	}
	return nil
}

// prompts reports whether a user line is a prompt, and not text that Claude Code inserted.
func (l *claudeLine) prompts() bool {
	text, _ := textOf(l.Message.Content)
	for _, inserted := range [...]string{"<task-notification>", "<local-command-", "<system-reminder>", "[Request interrupted"} {
		if strings.HasPrefix(text, inserted) {
			return false
		}
	}
	return !l.Meta.yes() && !l.Summary.yes()
}

// step numbers an agent's replies. A reply that another agent gave first is not its own.
func (c *claudeCode) step(session, agent, id string) (n int, own bool) {
	who, what := hash(session, agent), hash(session, id)
	known, ok := c.replies.get(what)
	if !ok {
		last, _ := c.steps.get(who)
		known = reply{agent: who, step: last + 1}
		c.steps.put(who, known.step)
		c.replies.put(what, known)
	}
	return int(known.step), known.agent == who
}
