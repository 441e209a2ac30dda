package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// chat is a list of messages in any API's form.
type chat struct {
	model   string
	history iter.Seq[gjson.Result]
	// reply is the answer that a log keeps beside a request: an entry, or a list of them.
	reply      gjson.Result
	replyUsage *events.Event
	// usages may be a list with one entry for each step.
	usages gjson.Result
	// findCalls, if it is set, gives a reply the calls that its text holds.
	findCalls func(reply *provider.Message)
}

func (c *chat) each(visit func(*entry) error) error {
	nextUsage := func() (gjson.Result, bool) { return gjson.Result{}, false }
	if c.usages.IsArray() {
		var stop func()
		nextUsage, stop = iter.Pull(entriesOf(c.usages))
		defer stop()
	}
	var last provider.Message
	number := 0
	read := func(raw gjson.Result, isReply bool) error {
		number++
		e, err := c.readEntry(raw, last, isReply)
		if e.newStep {
			listed, _ := nextUsage()
			e.usage = cmp.Or(e.usage, usageOf(listed, e.model))
		}
		last = e.Message
		if err == nil {
			err = visit(&e)
		}
		return inMessage(number, err)
	}
	for raw := range c.history {
		if err := read(raw, false); err != nil {
			return err
		}
	}
	last = provider.Message{}
	for raw := range entriesOf(c.reply) {
		if err := read(raw, true); err != nil {
			return err
		}
	}
	return nil
}

func (c *chat) readEntry(raw gjson.Result, last provider.Message, isReply bool) (entry, error) {
	var e entry
	var known bool
	e.Message, known = provider.ReadMessage(raw)
	switch {
	case raw.Type == gjson.String:
		e.Message = provider.UserMessage(raw.Str)
	case !known && raw.Get("role").Exists():
		return e, Refuse(fmt.Errorf("role %.40q is not system, developer, user, assistant or tool", raw.Get("role").String()))
	case !known:
		return e, Refuse(errors.New("it is in no form that doomstop can read; convert the document to events"))
	case e.Unread != "":
		return e, unreadCalls(e.Unread)
	}
	var err error
	e.at, err = timeOf(raw.Get("timestamp"))
	if e.Role != provider.ModelRole {
		return e, err
	}
	if c.findCalls != nil && len(e.Calls) == 0 {
		c.findCalls(&e.Message)
	}
	continues := last.Role == provider.ModelRole && (e.Partial || last.Partial)
	e.newStep = !continues
	own := documentOf(provider.LangChainFields(raw))
	e.model = cmp.Or(own.word("model"), c.model)
	switch {
	case isReply && e.newStep:
		e.usage = c.replyUsage
	case isReply:
	case own.has("usage", "usage_metadata", "usageMetadata", "response_metadata"):
		e.usage = usageIn(own.root, e.model)
	case own.has("extra"): // where mini-swe-agent keeps the provider's reply
		e.usage = usageIn(own.get("extra").Get("response"), e.model)
	}
	return e, err
}
