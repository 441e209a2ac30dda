package rules

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// Some agents write their actions as text and get each result as a user message, so their runs look
// like chats. In both, a reply and the message after it make an exchange, and a loop is one that
// keeps coming back. A person who types "go on" repeats the message but gets new replies, and an
// agent that scrolls repeats the reply but gets new messages.

const (
	keepExchanges = 16

	// nudgeBytes is the size of "please continue".
	nudgeBytes = 16
	// mostCounters is how many lines of a message may be counters, such as a time, a size and a cost.
	mostCounters = 3
)

// dialogue is an agent's latest exchanges.
type dialogue struct {
	reply     reply // the latest with no calls
	exchanges []exchange
}

type reply struct {
	step   int64
	words  uint64
	action events.WrittenAction
}

type exchange struct {
	words, action uint64 // of the reply, or 0 if unknown
	message       uint64
	outline       outline // of the message
}

// Message takes the message that began a turn, after the agent's latest step, and returns its size and
// whether it is unlike any before, counters aside. One that was taken for the result of that step's calls is only remembered.
func (w *Watcher) Message(e *events.Event, latestStep int64, isResult bool) (isUnlikeAny bool, size int) {
	d, in := &w.memory.dialogue, &w.input
	var before reply
	if d.reply.step == latestStep && !isResult {
		before = d.reply
	}
	d.reply = reply{}
	now := exchange{words: before.words, message: w.outcomes.Hash(e)}
	if now.message == events.NoOutput { // like a result with no output, it cannot be shown to be nothing new
		w.progress(latestStep, w.memory.rounds.count, false)
		return false, 0
	}
	sketch := w.outcomes.Sketch(e)
	if sketch != nil {
		size = sketch.Bytes
		now.outline = outlineOf(sketch)
		now.outline.shape = int64(sketch.Shape())
		if !mayAskForMore(sketch, before.action) {
			now.action = before.action.Hash
		}
	}
	sameMessage := func(old exchange) bool {
		// To an agent that waits, a counter may be the very thing that it watches.
		countersAreNoise := now.sameAction(old) && !before.action.Waits && mayHoldCounter(sketch)
		return old.message == now.message || countersAreNoise && now.differsOnlyInCounters(old)
	}
	isNew := !slices.ContainsFunc(d.exchanges, sameMessage)
	isUnlikeAny = isNew && !slices.ContainsFunc(d.exchanges, now.differsOnlyInCounters)
	repeated := slices.ContainsFunc(d.exchanges, func(old exchange) bool { return now.sameReply(old) && sameMessage(old) })
	if !repeated {
		table.Push(&d.exchanges, now, keepExchanges)
	}
	if isResult {
		return isUnlikeAny, size
	}

	in.polling = before.action.Waits
	switch {
	case repeated:
		in.news = known
	case isNew || now.action != 0: // news, or the receipt for a new action
		in.news = fresh
		w.progress(latestStep, w.memory.rounds.count, false)
	default:
		in.news = stale
	}
	w.show(exchanged)
	return isUnlikeAny, size
}

// mayAskForMore reports whether a message could be a person's "go on". The words of the reply are then
// its substance, even if it ends in the same markup as the last one, unless that is a command.
func mayAskForMore(message *events.Sketch, action events.WrittenAction) bool {
	if action.IsCommand {
		return false
	}
	oneSentence := message.Bytes < events.ReceiptBytes && message.Lines == 1
	answersAnEssay := oneSentence && action.ThoughtBytes >= substantialBytes
	return message.Bytes <= nudgeBytes || answersAnEssay
}

func (x *exchange) sameAction(old exchange) bool { return x.action != 0 && x.action == old.action }

func (x *exchange) sameReply(old exchange) bool {
	return x.words != 0 && x.words == old.words || x.sameAction(old)
}

// differsOnlyInCounters reports whether two messages differ only in the digits of a few of their lines.
func (x *exchange) differsOnlyInCounters(old exchange) bool {
	changed := int64(differentBytes(x.outline.bands, old.outline.bands))
	alike := x.outline.lines == old.outline.lines && x.outline.shape == old.outline.shape
	return alike && changed <= mostCounters && 2*max(changed, 1) < x.outline.lines
}

func (d *dialogue) walk(c *codec.Codec) {
	r := &d.reply
	replied := r.step != 0
	c.Bools(&replied, &r.action.Waits, &r.action.IsCommand)
	if replied {
		c.Ints(&r.step)
		c.Hashes(&r.words, &r.action.Hash)
		codec.Int(c, &r.action.ThoughtBytes)
	} else {
		*r = reply{}
	}
	for i := range codec.List(c, &d.exchanges) {
		x := &d.exchanges[i]
		c.Hashes(&x.words, &x.action, &x.message)
		x.outline.walk(c)
	}
}
