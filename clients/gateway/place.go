package gateway

import (
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

const (
	// resendWindow is how soon after an empty reply the same request counts as another try. Later
	// it may be a scheduled job that has nothing to say.
	resendWindow = time.Minute
	// probeTokens is the output cap up to which a caller wants no answer: it warms a cache, or
	// checks that the model is up.
	probeTokens = 16
	// quotedBytes is how much of a reply's start is kept, to look for it in the next request.
	quotedBytes = 48
	// edgeBytes is how much of a text's end a mark compares first.
	edgeBytes = 64
)

// A mark recognises a text again, also when more has been added to it.
type mark struct {
	length      int
	edge, whole uint64
}

func markOf(text string) mark {
	return mark{length: len(text), edge: edgeOf(text), whole: xxhash.Sum64String(text)}
}

func edgeOf(text string) uint64 { return xxhash.Sum64String(text[max(0, len(text)-edgeBytes):]) }

// A markedText is one that many marks may be compared with.
type markedText struct {
	text string
	// digests are those of its first bytes, by their number.
	digests map[int]uint64
}

func (t *markedText) begins(m mark) bool {
	if m.length > len(t.text) || edgeOf(t.text[:m.length]) != m.edge {
		return false
	}
	digest, known := t.digests[m.length]
	if !known {
		digest = xxhash.Sum64String(t.text[:m.length])
		if t.digests == nil {
			t.digests = map[int]uint64{}
		}
		t.digests[m.length] = digest
	}
	return digest == m.whole
}

// A place is how far an agent's history had come at one request, and what the agent was answered.
type place struct {
	entries int
	last    mark // of the last entry

	replyID  string
	reply    uint64 // a digest of its words and calls, or 0 if it had neither
	called   bool
	quoted   string
	emptyAt  time.Time
	answered bool
}

// A relation is how a request stands to an earlier place. A greater one is better evidence that
// both belong to one run.
type relation int

const (
	unrelated relation = iota
	// resent is the same history again.
	resent
	// skipped goes on from the place after steps that this gateway did not see.
	skipped
	// reworked holds the place's reply, in a history that the agent has trimmed or rewritten.
	reworked
	// grew has more text in the place's last message, and no new one. Some agents send their
	// whole history as one message.
	grew
	// follows adds one step to the place.
	follows
)

// entries is the length of the history, less the start of an answer that the caller wrote.
func (x *exchange) entries() int { return x.tail.Start + len(x.tail.After) }

// entry is what one entry of the history shows the model, however it is marked up.
func (x *exchange) entry(at int) *markedText {
	if known := x.entryTexts[at]; known != nil {
		return known
	}
	var m provider.Message
	if at >= x.tail.Start {
		m = x.tail.After[at-x.tail.Start]
	} else if at == x.tail.ReplyStart-1 {
		m = x.tail.Before
	} else if at >= 0 {
		m, _ = provider.ReadMessage(x.request.History[at])
	}
	if x.entryTexts == nil {
		x.entryTexts = map[int]*markedText{}
	}
	x.entryTexts[at] = &markedText{text: m.Content()}
	return x.entryTexts[at]
}

// place is where this request leaves the agent until it is answered.
func (x *exchange) place() place {
	return place{entries: x.entries(), last: markOf(x.entry(x.entries() - 1).text)}
}

// answer notes the reply that the agent got.
func (p *place) answer(ending wire.Ending, probe bool) {
	reply := ending.Reply
	var calls []provider.ToolCall
	for i, call := range reply.Calls {
		if !ending.Withheld[i] {
			calls = append(calls, call)
		}
	}
	text := strings.TrimSpace(reply.Text)
	p.answered = true
	p.replyID = strings.Clone(identifier(ending.ID()))
	p.reply = replyDigest(text, calls)
	p.called = len(calls) > 0
	p.quoted = strings.Clone(text[:min(len(text), quotedBytes)])
	if reply.Empty() && !probe {
		p.emptyAt = time.Now()
	}
}

// probe reports whether the request leaves the model no room for an answer.
func (x *exchange) probe() bool {
	return x.request.Demand.Capped && x.request.Demand.Cap <= probeTokens
}

// justEmpty reports whether the reply was empty, and came within resendWindow.
func (p *place) justEmpty() bool { return time.Since(p.emptyAt) < resendWindow }

func replyDigest(text string, calls []provider.ToolCall) uint64 {
	var digest uint64
	if text = strings.TrimSpace(text); text != "" {
		digest = xxhash.Sum64String(text)
	}
	for _, call := range calls {
		if !call.Upstream {
			digest = digest*31 + callDigest(call)
		}
	}
	return digest
}

func callDigest(call provider.ToolCall) uint64 {
	if len(call.Arguments) > maxArguments { // whose canonical form would take many times its size
		return xxhash.Sum64String(call.Tool) ^ xxhash.Sum64(call.Arguments)
	}
	return xxhash.Sum64String(call.Tool) ^ xxhash.Sum64(events.Canonical(nil, call.Arguments))
}

// holdsReply reports whether the history's last reply is the one given at a place.
func (x *exchange) holdsReply(p *place) bool {
	if x.lastReply == nil {
		x.lastReply = new(replyDigest(x.tail.Reply.Text, x.tail.Reply.Calls))
	}
	return p.reply != 0 && p.reply == *x.lastReply
}

func (x *exchange) relationTo(p *place) relation {
	if x.request.Continues != "" && identifier(x.request.Continues) == p.replyID {
		return follows
	}
	entries := x.entries()
	if p.entries > 0 && p.entries <= entries {
		last := x.entry(p.entries - 1)
		text := last.text
		switch {
		case !last.begins(p.last):
		case p.entries < entries && x.tail.ReplyStart <= p.entries:
			return follows
		case p.entries < entries:
			return skipped
		case p.last.length == len(text) && x.reworks(p):
			return reworked
		case p.last.length == len(text):
			return resent
		case p.called || p.quoted != "" && strings.Contains(text[p.last.length:], p.quoted):
			return grew
		}
	}
	if x.reworks(p) {
		return reworked
	}
	return unrelated
}

// reworks looks for a place's reply in a history that does not extend the place's. A short text
// proves nothing by itself, since a prompt's worked examples may hold the same.
func (x *exchange) reworks(p *place) bool {
	longTextInLongerHistory := len(p.quoted) == quotedBytes && p.entries < x.entries()
	if x.holdsReply(p) && (p.called || longTextInLongerHistory) {
		return true
	}
	quotes := p.quoted != "" && strings.Contains(x.tail.Reply.Text, p.quoted)
	return quotes && p.last.length > 0 && x.entry(x.tail.ReplyStart-1).begins(p.last)
}

// addedTo is the text by which the request has grown from a place.
func (x *exchange) addedTo(p *place) string {
	return strings.TrimSpace(x.entry(p.entries - 1).text[p.last.length:])
}

// maxSkipped bounds the entries that repeatsOneStep reads.
const maxSkipped = 64

// repeatsOneStep reports whether all the steps since a place made the same calls and were shown
// the same. Only then can the last of them stand for those that this gateway did not see.
func (x *exchange) repeatsOneStep(p *place) bool {
	if x.entries()-p.entries > maxSkipped {
		return false
	}
	last := map[string]bool{}
	for at := x.entries() - 1; at >= p.entries; at-- {
		m, _ := provider.ReadMessage(x.request.History[at])
		if m.Role == provider.ModelRole {
			m.Text = "" // the same step may be worded, or numbered, in another way
		}
		digest := events.OutputHash(provider.TextResult(m.Content()).Output)
		if at >= x.tail.ReplyStart {
			last[digest] = true
		} else if !last[digest] {
			return false
		}
	}
	return true
}
