package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
)

// endEarly gives a refusal as an HTTP error or, where the agent has the start of a stream, as
// the text that ends it.
func (x *exchange) endEarly(r *refusal) *refusal {
	x.stopKeepAlive()
	if r.Kind == string(events.BudgetExhausted) {
		x.setHeader(stopHeader, r.Kind)
	}
	switch {
	case !x.begun:
		return r
	case x.refused == nil:
		panic(http.ErrAbortHandler) // so that the agent cannot take what it has for a whole reply
	}
	x.deliver(x.refused, notePrefix+strings.TrimPrefix(r.Message, "doomstop: "))
	return nil
}

// passFailure passes on an upstream's error, unless it answers what the gateway added: the
// agent could not mend that, and is told of its blocked call instead.
func (x *exchange) passFailure(a *ask) *refusal {
	x.stopKeepAlive()
	status := a.response.StatusCode
	passing := status == http.StatusPaymentRequired || status == http.StatusTooManyRequests || status >= 500
	switch {
	case x.refused != nil && (x.begun || !passing):
		x.g.log.Warn("the upstream would not go on after a blocked call", "status", status, "key_id", x.key.KeyID)
		x.deliver(x.refused, notePrefix+x.refusedWith)
	case a.stream != nil:
		a.endWithHeld(func(frame wire.Frame) bool { return frame.Kind != wire.CallFrame })
	default:
		x.sendWhole(a.response, a.body)
	}
	return nil
}

// deliver ends the exchange with an ask's reply, less its withheld calls.
func (x *exchange) deliver(a *ask, note string) {
	x.stopKeepAlive()
	note = x.noteFor(a, note)
	ending := wire.Ending{Reply: a.reply, Withheld: a.verdict.withheld, Note: note, Edited: a.wire.Edited}
	if !x.first.wire.Edited {
		ending.Unedited = x.first.reply
	}
	ending.Answered = slices.DeleteFunc(x.answered, func(reply *wire.Reply) bool { return reply == a.reply })
	x.linkReply(a, ending)
	x.noteAnswer(ending)
	untouched := a == x.first && note == "" && !ending.Edited && !slices.Contains(ending.Withheld, true)
	switch first := x.first; {
	case untouched && a.stream != nil:
		a.endWithHeld(func(wire.Frame) bool { return true })
	case untouched:
		x.sendWhole(a.response, a.body)
	case first.stream != nil:
		frames := first.stream.End(first.reply, first.held, ending, !first.hidesUsage)
		x.sendEvents(first.response, a.upstream.scrub(frames))
	default:
		x.sendWhole(first.response, ending.Body())
	}
}

// noteAnswer remembers what the agent gets, before it can send the request that goes on from it.
func (x *exchange) noteAnswer(ending wire.Ending) {
	x.chain.update(func(c *chain) {
		c.place.answer(ending, x.probe())
		c.open = false
		c.stopped = x.stop != nil
	})
	if x.run != nil && !x.run.aside {
		m := x.run.memory
		m.mu.Lock()
		defer m.mu.Unlock()
		m.place.answer(ending, x.probe())
	}
}

// linkReply remembers a reply that a later request may continue from.
func (x *exchange) linkReply(a *ask, ending wire.Ending) {
	if !x.api.Route().StoresReplies || a.reply.ID == "" {
		return
	}
	l := link{}
	if x.run != nil {
		l.identity = x.run.identity
	}
	if used := a.reply.Usage; a.metered() && used.InputTokens > 0 {
		l.tokens = used.InputTokens + used.OutputTokens
	}
	x.link(replyLink, ending.ID(), l)
	// A conversation keeps its id, and so does a stream that began before the ending was known.
	l.endingID = strings.Clone(ending.ID())
	if conversation := x.request.Conversation(); conversation != "" {
		x.link(replyLink, conversation, l)
	} else if first := x.first; first.stream != nil && first.stream.Opened() && first.reply.ID != l.endingID {
		x.link(replyLink, first.reply.ID, l)
	}
}
