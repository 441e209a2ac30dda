package transcript

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// geminiCLI reads Gemini CLI's chats. A message is written again whenever it changes, so each
// writing gives only what is new in it. Turns that were rewound were paid for, and stay.
type geminiCLI struct{ Session, Agent string }

func (g *geminiCLI) recognises(d document) bool {
	if d.has("sessionId") && d.has("projectHash", "startTime") && !d.has("type", "chatMessages") {
		return true
	}
	return g.Session != "" && !d.has("session_id") && (d.has("id") && d.has("type") || d.has("$set", "$patch", "$rewindTo"))
}

func (g *geminiCLI) endFile(*Reader) error {
	*g = geminiCLI{}
	return nil
}

func (g *geminiCLI) read(r *Reader, d document) error {
	if d.has("type") {
		return g.readMessage(r, d)
	}
	if d.has("sessionId") {
		*g = geminiCLI{Session: d.word("sessionId")}
		// Only its folder names a sub-agent's parent.
		folder := filepath.Dir(r.file.name)
		if filepath.Base(filepath.Dir(folder)) == "chats" {
			*g = geminiCLI{Session: filepath.Base(folder), Agent: g.Session}
		}
	}
	messages := cmp.Or(d.get("messages").Raw, d.get("$set").Get("messages").Raw, "[]")
	for message := range entriesOf(gjson.Parse(messages)) {
		if err := r.reportRefusal(g.readMessage(r, documentOf(message))); err != nil {
			return err
		}
	}
	return nil
}

func (g *geminiCLI) readMessage(r *Reader, message document) error {
	t := r.trackOf(g.Session, g.Agent)
	at, err := timeOf(message.get("timestamp"))
	if err != nil {
		return err
	}
	id := message.word("id")
	if id != t.Reply.MessageID {
		// Short ids are not unique enough to find the copy in another session.
		const uniqueLength = 32
		key := hash(id, message.word("timestamp"))
		if len(id) < uniqueLength {
			key = hash(t.Session, t.Agent, id)
		}
		// Once ids have been forgotten, only its time tells an old message. Either of the latest two
		// may have a wrong date.
		seemsOld := r.seen.hasForgotten() && !at.IsZero() && at.Before(t.At) && at.Before(t.Earlier)
		if !r.seen.add(key) || seemsOld {
			return nil
		}
		t.Earlier = t.At
	}
	t.At = cmp.Or(at, t.At)
	if err := r.reach(t); err != nil {
		return err
	}
	switch kind := message.word("type"); {
	case kind == "user":
		return g.readUserMessage(r, t, message)
	case kind == "gemini":
		return g.readReply(r, t, message)
	case message.has("toolCalls", "tokens"):
		return unreadCalls(kind)
	}
	return nil
}

func (g *geminiCLI) readUserMessage(r *Reader, t *track, message document) error {
	m := provider.ReadParts(provider.UserRole, message.get("content"))
	m.Results = slices.DeleteFunc(m.Results, func(result provider.ToolResult) bool { return !t.awaits(result.CallID) })
	if t.Compacted && m.Prompt == events.Human { // the messages that a summary spares are written again
		m.Prompt = ""
	}
	return t.add(r, m)
}

func (g *geminiCLI) readReply(r *Reader, t *track, message document) error {
	content := message.get("content")
	if content.IsArray() && !message.has("model", "tokens", "toolCalls") {
		return nil // put into the history by Gemini CLI, and not by a model
	}
	if id := message.word("id"); id != t.Reply.MessageID {
		if err := t.beginStep(r); err != nil {
			return err
		}
		t.Reply = reply{MessageID: id}
		if err := t.say(r, provider.ReadParts(provider.ModelRole, content).Text); err != nil {
			return err
		}
	}
	if usage := usageOf(message.get("tokens"), message.word("model")); usage != nil {
		if err := t.usage(r, *usage); err != nil {
			return err
		}
	}

	var calls, results provider.Message
	i := -1
	for entry := range entriesOf(message.get("toolCalls")) {
		i++
		if i == maxOpenCalls {
			break
		}
		call := documentOf(entry)
		isNew := i >= len(t.Calls)
		if isNew {
			calls.Calls = append(calls.Calls, provider.ToolCall{ID: call.word("id"), Tool: call.word("name"), Arguments: rawOf(call.get("args"))})
		}
		if result, ended := geminiResult(call); ended && (isNew || !t.Calls[i].Answered) {
			results.Results = append(results.Results, result)
		}
	}
	calls.Role = provider.ModelRole
	results.Role = provider.ToolRole
	if err := t.add(r, calls); err != nil || len(results.Results) == 0 {
		return err
	}
	return t.add(r, results)
}

// geminiResult reads how a call ended. Its status is "success" for a command that failed.
func geminiResult(call document) (result provider.ToolResult, ended bool) {
	status := call.word("status")
	broke := status == "error" || status == "cancelled"
	if !broke && status != "success" && !call.has("result") {
		return result, false
	}
	// A call may hold the results of its whole step.
	shown := provider.ReadParts(provider.UserRole, call.get("result"))
	answers := shown.Results
	own := slices.IndexFunc(answers, func(answer provider.ToolResult) bool { return answer.CallID == call.word("id") })
	if len(answers) > 0 {
		result = answers[max(own, 0)].With(shown)
	} else {
		result = provider.ReadResult(call.get("result", "resultDisplay"), provider.Unflagged)
	}
	result.CallID = call.word("id")
	result.Tool = call.word("name")
	result.Failed = result.Failed || broke
	return result, true
}
