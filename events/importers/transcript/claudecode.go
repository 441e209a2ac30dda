package transcript

import (
	"cmp"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// claudeCode reads Claude Code's session files, and what it prints as stream-json. One reply
// spans several lines, and the files of sub-agents and of resumed sessions repeat earlier lines.
type claudeCode struct {
	InFile bool
	// Conversed is true once the file has had a message.
	Conversed bool
	// SideModel is the model of the latest call that Claude Code made for itself.
	SideModel string
}

// sideCalls is the agent under which Claude Code records its own calls, such as for a summary.
const sideCalls = "model-calls"

func (c *claudeCode) recognises(d document) bool {
	switch {
	case !d.has("type"):
		return false
	case d.has("session_id"):
		return d.has("uuid") && !d.has("messages")
	case c.InFile || d.has("leafUuid", "snapshot"):
		return true
	}
	// Gemini CLI's list of prompts has a sessionId too, beside a message that is a string.
	return d.has("sessionId") && !d.has("messages") && d.get("message").Type != gjson.String
}

func (c *claudeCode) endFile(*Reader) error {
	*c = claudeCode{}
	return nil
}

func (c *claudeCode) read(r *Reader, d document) error {
	c.InFile = true
	kind := d.word("type")
	agent := d.word("agentId", "parent_tool_use_id")
	if agent == "" && d.get("isSidechain").Bool() {
		agent = "sidechain"
	}
	compacted := d.word("subtype") == "compact_boundary"
	isMessage := (kind == "user" || kind == "assistant") && d.get("message").Get("content").Exists()
	c.Conversed = c.Conversed || isMessage
	if !c.Conversed && holdsCalls(d) { // another program's log, with the same envelope
		return Refuse(errUnreadCalls)
	}
	if kind != "user" && kind != "assistant" && !compacted && agent != sideCalls {
		return nil
	}
	session := d.word("sessionId", "session_id")
	if session == "" {
		return Refuse(errors.New("a Claude Code line needs a sessionId"))
	}
	if agent == sideCalls {
		return c.readSideCall(r, r.trackOf(session, ""), d)
	}
	t := r.trackOf(session, agent)
	if err := t.setTime(r, d.get("timestamp")); err != nil {
		return err
	}
	switch {
	case kind == "assistant":
		return readClaudeReply(r, t, d)
	case !r.seen.add(lineKey(t, d)):
		return nil
	case compacted || d.get("isCompactSummary").Bool():
		return t.compact(r)
	}
	return readClaudeUserLine(r, t, d)
}

// lineKey is the same for a line and for its copy, which a resumed session writes under its own id.
func lineKey(t *track, line document) uint64 {
	const uniqueLength = 32
	if uuid := line.word("uuid"); len(uuid) >= uniqueLength {
		return hash(uuid)
	}
	return hash(t.Session, cmp.Or(line.word("uuid"), hex(t.Chain)), line.get("message").Raw)
}

func (c *claudeCode) readSideCall(r *Reader, t *track, line document) error {
	call := line.get("attachment")
	c.SideModel = cmp.Or(wordOf(call.Get("sent.model")), c.SideModel)
	usage := usageOf(call.Get("came.usage"), c.SideModel)
	if usage == nil || !r.seen.add(lineKey(t, line)) {
		return nil
	}
	usage.ResponseID = line.word("uuid")
	return t.usage(r, *usage)
}

func readClaudeUserLine(r *Reader, t *track, line document) error {
	m := provider.ReadContent(provider.UserRole, line.get("message").Get("content"))
	// Claude Code marks what it wrote itself. Of that, only a hook's feedback, a wake-up and
	// another agent's message prompt the model.
	switch {
	case m.Prompt != events.Human:
	case isAutomatic(line):
		m.Prompt = events.Agent
	case line.get("isMeta", "isSynthetic").Bool():
		m.Prompt = ""
	}
	if len(m.Results) > 0 && r.seen.has(copiedCall(t, m.Results[0].CallID)) {
		return nil
	}
	return t.add(r, m)
}

// isAutomatic reports whether any of a prompt's labels says that no person gave it.
func isAutomatic(line document) bool {
	byPerson := func(label string) bool { return label == "" || label == "human" || label == "sdk" }
	return !byPerson(line.get("origin").Get("kind").Str) || !byPerson(line.word("turnOrigin")) ||
		line.word("promptSource") == "system" || line.has("scheduledTaskId")
}

func copiedCall(t *track, id string) uint64 { return hash("copied", t.Session, t.Agent, id) }

func readClaudeReply(r *Reader, t *track, line document) error {
	message := documentOf(line.get("message"))
	if message.word("model") == "<synthetic>" { // Claude Code's own words, such as an API error
		return nil
	}
	cost, err := moneyOf("costUSD", line.get("costUSD"))
	if err != nil {
		return err
	}
	usage := cmp.Or(usageIn(message.root, message.word("model")), freeUsage(message.word("model")))
	usage.Cost = cmp.Or(cost, usage.Cost)
	request := line.word("requestId", "request_id")
	this := reply{MessageID: cmp.Or(message.word("id"), request), RequestID: request, InputTokens: usage.InputTokens}

	key := lineKey(t, line)
	if !r.seen.add(key) {
		return chargeOriginal(r, t, key, this, usage)
	}
	if this.InputTokens == 0 {
		r.seen.add(extend(key, "free"))
	}
	m := provider.ReadContent(provider.ModelRole, message.get("content"))
	if !this.continues(t.Reply, t.Replying) {
		if this.givenElsewhere(r, t, line.word("timestamp")) {
			for _, call := range m.Calls {
				r.seen.add(copiedCall(t, call.ID))
			}
			return nil
		}
		if err := t.beginStep(r); err != nil {
			return err
		}
		t.Reply = this
	}
	for _, call := range m.Calls {
		r.seen.delete(copiedCall(t, call.ID))
	}
	// Every line of a reply repeats its usage, which the fold counts once, at its largest.
	usage.ResponseID = ""
	if err := t.usage(r, *usage); err != nil {
		return err
	}
	return t.add(r, m)
}

// chargeOriginal charges a line whose copy was read first: a fork writes some with no tokens.
func chargeOriginal(r *Reader, t *track, key uint64, this reply, usage *events.Event) error {
	if this.InputTokens == 0 || !r.seen.has(extend(key, "free")) {
		return nil
	}
	r.seen.delete(extend(key, "free"))
	usage.ResponseID = fitID(this.MessageID)
	return t.usage(r, *usage)
}

// issuedIDLength is the least length of a message id that a provider made, and not a relay.
const issuedIDLength = 20

// continues reports whether a line is more of the latest reply. Tools run while a reply still
// streams, so results may come between its lines; but a relay may give every reply one id.
func (line reply) continues(latest reply, unanswered bool) bool {
	if line.MessageID != latest.MessageID || line.RequestID != latest.RequestID {
		return false
	}
	if line.MessageID == "" {
		return unanswered && line.InputTokens > 0 && line.InputTokens == latest.InputTokens
	}
	sameInput := line.InputTokens == latest.InputTokens || latest.InputTokens == 0
	issued := line.RequestID != "" || len(line.MessageID) >= issuedIDLength
	return unanswered || sameInput && issued
}

// givenElsewhere reports whether another agent or session gave a reply first.
func (line reply) givenElsewhere(r *Reader, t *track, timestamp string) bool {
	const relay = 0 // the owner of an id that one agent has had twice, and which so tells nothing
	if line.MessageID == "" {
		return false
	}
	// A sub-agent replays its parent's reply under a new request id.
	keys := []uint64{hash(t.Session, line.MessageID)}
	if line.RequestID != "" {
		keys = append(keys, extend(uint64(line.InputTokens), line.MessageID, line.RequestID))
	} else if len(line.MessageID) >= issuedIDLength && timestamp != "" { // a copy keeps its time
		keys = append(keys, extend(uint64(line.InputTokens), line.MessageID, timestamp))
	}
	self := hash(t.Session, t.Agent)
	for _, key := range keys {
		if owner, known := r.notes.get(key); known && owner != self && owner != relay {
			return true
		}
	}
	for _, key := range keys {
		if _, known := r.notes.get(key); known {
			r.notes.put(key, relay)
		} else {
			r.notes.put(key, self)
		}
	}
	return false
}
