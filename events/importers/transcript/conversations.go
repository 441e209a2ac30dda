package transcript

import (
	"cmp"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// conversations reads documents that hold a whole history: a transcript, a request body of any
// API, or a request beside its response.
type conversations struct{}

func (conversations) recognises(d document) bool {
	return historyOf(d).Exists() || historyOf(requestOf(d)).Exists()
}

// historyOf finds the list of messages, or the lone prompt of a first request.
func historyOf(d document) gjson.Result {
	if d.has("role") {
		return gjson.Result{}
	}
	if d.has("messages") {
		return d.get("messages")
	}
	// These names are common, so what they hold must speak for them.
	for _, name := range [...]string{"input", "contents", "history", "chatMessages"} {
		value := d.get(name)
		_, isMessage := provider.ReadMessage(value.Get("0"))
		if isMessage || d.has("model") && (value.Type == gjson.String || value.IsArray()) {
			return value
		}
	}
	return gjson.Result{}
}

// requestOf unwraps a request as proxies, batch files and Bedrock's invocation logs keep it, or
// the state of a LangGraph thread.
func requestOf(d document) document {
	request := d.get("request", "body", "input", "values", "channel_values")
	for _, name := range [...]string{"body", "inputBodyJson"} {
		if inner := request.Get(name); inner.IsObject() {
			return documentOf(inner)
		}
	}
	return documentOf(request)
}

func responseOf(d document) gjson.Result {
	response := d.get("response", "output")
	for _, name := range [...]string{"body", "outputBodyJson"} {
		if inner := response.Get(name); inner.IsObject() {
			return inner
		}
	}
	return response
}

// replyIn returns the entries of a response, as the next request's history will have them.
func replyIn(response gjson.Result) gjson.Result {
	for _, path := range [...]string{"choices.0.message", "candidates.0.content", "output.message", "output"} {
		if reply := response.Get(path); reply.IsObject() || reply.Get("0").Exists() {
			return reply
		}
	}
	if response.Get("role").Exists() {
		return response
	}
	return gjson.Result{}
}

func (conversations) read(r *Reader, d document) error {
	request := d
	if !historyOf(d).Exists() {
		request = requestOf(d)
	}
	history := historyOf(request)
	if !history.IsArray() && (history.Type != gjson.String || request.has("messages")) {
		return Refuse(errors.New("messages must be a list"))
	}
	cost, err := moneyOf("cost_usd", d.get("cost_usd"))
	if err != nil {
		return err
	}
	began, _ := timeOf(d.get("timestamp")) // a run may be stamped in any way, and needs no time
	response := responseOf(d)
	messages := chat{
		model:   cmp.Or(request.word("model", "modelId"), d.word("model", "modelId")),
		history: entriesOf(history),
		reply:   replyIn(response),
		usages:  d.get("usage"),
	}
	c := conversation{
		session:  cmp.Or(d.word("session_id"), request.word("session_id")),
		tenant:   d.word("tenant"),
		keyID:    d.word("key_id"),
		previous: request.word("previous_response_id"),
		began:    began,
		each:     messages.each,
		total:    usageOf(d.get("usage"), messages.model),
		cost:     cost,
		finished: d.has("success", "cost_usd"),
	}
	if messages.reply.Exists() {
		c.replyID = wordOf(response.Get("id"))
		messages.replyUsage = usageIn(response, messages.model)
		c.asked = messages.replyUsage != nil
	} else if historyOf(d).Exists() { // elsewhere an id names one exchange, not the run
		c.session = cmp.Or(c.session, d.word("id"))
	}
	if !messages.reply.Exists() && holdsCalls(document{root: response}) {
		return Refuse(errUnreadCalls)
	}
	r.item.Label = Label{Source: d.word("source"), Success: d.flag("success")}
	return c.play(r)
}

func (conversations) endFile(*Reader) error { return nil }

// messageList reads a conversation that is written as one message for each document.
type messageList struct {
	entries   []string
	firstLine int
	size      int
}

func (*messageList) recognises(d document) bool {
	_, isMessage := provider.ReadMessage(d.root)
	return isMessage || d.has("role")
}

func (l *messageList) read(r *Reader, d document) error {
	l.size += len(d.root.Raw)
	if l.size > maxDocument {
		return Refuse(errTooLarge)
	}
	l.entries = append(l.entries, d.root.Raw)
	l.firstLine = cmp.Or(l.firstLine, r.item.Line)
	return nil
}

func (l *messageList) endFile(r *Reader) error {
	if len(l.entries) == 0 {
		return nil
	}
	messages := chat{history: parsed(l.entries)}
	c := conversation{each: messages.each}
	r.item = Item{Imported: true, File: r.file.name, Line: l.firstLine}
	*l = messageList{}
	return c.play(r)
}
