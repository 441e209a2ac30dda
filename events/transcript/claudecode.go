package transcript

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// claudeCode reads Claude Code's session files, and what it prints as stream-json. One reply
// spans several lines, and the files of sub-agents and of resumed sessions repeat earlier lines.
type claudeCode struct {
	InFile bool
	// Latest is the last reply of each agent.
	Latest recent[claudeReply]
	// Owners holds the agent that first gave each reply, or sharedID.
	Owners recent[uint64]
	// CopiedCalls are the calls in copied replies, whose results are copies too.
	CopiedCalls keySet
}

// sharedID stands for the owner of a message id that a relay gives to every reply.
const sharedID = 0

// claudeReply tells a reply from the next one.
type claudeReply struct {
	MessageID, RequestID string
	InputTokens          int64
	ResponseID           string
}

func (c *claudeCode) recognises(d document) bool {
	marked := d.has("uuid", "leafUuid", "snapshot") || d.has("sessionId") && d.get("message").IsObject()
	return d.has("type") && (marked || c.InFile && !d.has("session_id"))
}

func (c *claudeCode) endFile(*Reader) error {
	c.InFile = false
	return nil
}

func (c *claudeCode) read(r *Reader, d document) error {
	c.InFile = true
	kind := d.word("type")
	compacted := d.word("subtype") == "compact_boundary"
	if kind != "user" && kind != "assistant" && !compacted {
		return nil
	}
	session := d.word("sessionId", "session_id")
	if session == "" {
		return Refuse(errors.New("a Claude Code line needs a sessionId"))
	}
	agent := d.word("agentId", "parent_tool_use_id")
	if agent == "" && d.get("isSidechain").Bool() {
		agent = "sidechain"
	}
	at, err := timeOf(d.get("timestamp"))
	if err != nil {
		return err
	}
	// A resumed session copies lines under its own sessionId.
	if line := d.word("uuid"); line != "" && !r.seen.add(hash(line, d.word("timestamp"), d.get("message").Get("content").Raw)) {
		return nil
	}
	t := r.trackOf(session, agent)
	t.At = at
	switch {
	case compacted || d.get("isCompactSummary").Bool():
		return t.compact(r)
	case kind == "assistant":
		return c.readReply(r, t, d)
	}
	return c.readUserLine(r, t, d)
}

func (c *claudeCode) readUserLine(r *Reader, t *track, d document) error {
	m := provider.ReadContent(provider.UserRole, d.get("message").Get("content"))
	// Claude Code marks what it wrote itself. Of that, only a hook's feedback prompts the model.
	if d.get("isMeta", "isSynthetic").Bool() && m.Prompt != events.Retry {
		m.Prompt = ""
	}
	if len(m.Results) > 0 && c.CopiedCalls.has(hash(t.Session, t.Agent, m.Results[0].CallID)) {
		return nil
	}
	return t.add(r, m)
}

func (c *claudeCode) readReply(r *Reader, t *track, d document) error {
	message := documentOf(d.get("message"))
	if message.word("model") == "<synthetic>" { // Claude Code's own words, such as an API error
		return nil
	}
	m := provider.ReadContent(provider.ModelRole, message.get("content"))
	usage := usageIn(message.root, message.word("model"))
	cost, err := moneyOf("costUSD", d.get("costUSD"))
	if err != nil {
		return err
	}
	reply := claudeReply{MessageID: message.word("id"), RequestID: d.word("requestId", "request_id")}
	if usage != nil {
		reply.InputTokens = usage.InputTokens
	}

	agent := hash(t.Session, t.Agent)
	latest, _ := c.Latest.get(agent)
	if !reply.continues(latest, t.Replying) {
		if c.copied(t, &reply) {
			for _, call := range m.Calls {
				c.CopiedCalls.add(hash(t.Session, t.Agent, call.ID))
			}
			return nil
		}
		if err := t.beginStep(r); err != nil {
			return err
		}
		latest = reply
		c.Latest.put(agent, latest)
	}
	for _, call := range m.Calls {
		c.CopiedCalls.delete(hash(t.Session, t.Agent, call.ID))
	}

	// Every line of a reply repeats its usage, which the fold counts once, at its largest.
	if usage == nil {
		err = t.freeStep(r, message.word("model"))
	} else {
		usage.ResponseID = latest.ResponseID
		usage.Cost = cmp.Or(cost, usage.Cost)
		err = t.usage(r, *usage)
	}
	if err != nil {
		return err
	}
	return t.add(r, m)
}

// continues reports whether a line is more of the latest reply. Tools run while a reply still
// streams, so results may come between its lines; but a relay may give every reply one id.
func (line claudeReply) continues(latest claudeReply, unanswered bool) bool {
	const issuedIDLength = 20
	if line.MessageID == "" || line.MessageID != latest.MessageID || line.RequestID != latest.RequestID {
		return false
	}
	sameInput := line.InputTokens == latest.InputTokens || latest.InputTokens == 0
	issued := line.RequestID != "" || len(line.MessageID) >= issuedIDLength
	return unanswered || sameInput && issued
}

// copied reports whether another agent or session gave a reply first. If none did, it
// gives the reply a response id that no other reply of the session has.
func (c *claudeCode) copied(t *track, reply *claudeReply) bool {
	self := hash(t.Session, t.Agent)
	reply.ResponseID = hex(extend(self, strconv.Itoa(t.Step)))
	if reply.MessageID == "" {
		return false
	}
	// A sub-agent replays its parent's reply under a new request id.
	keys := []uint64{hash(t.Session, reply.MessageID)}
	if reply.RequestID != "" {
		keys = append(keys, hash(reply.MessageID, reply.RequestID, strconv.FormatInt(reply.InputTokens, 10)))
	}
	for _, key := range keys {
		if owner, known := c.Owners.get(key); known && owner != self && owner != sharedID {
			return true
		}
	}
	for _, key := range keys {
		if _, known := c.Owners.get(key); known {
			c.Owners.put(key, sharedID)
		} else {
			c.Owners.put(key, self)
		}
	}
	return false
}
