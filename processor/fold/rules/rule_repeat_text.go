package rules

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// repeatText counts the replies since progress that said the same and called no tool. Where a reply
// has calls, the other rules judge those, and its words do not matter.
var repeatText = Rule{
	Name:        "repeat_text",
	Rungs:       Rungs{Observe: 3, Stop: 8},
	BeyondCalls: true,
	Cause:       "The same reply has been given {n} times.",
	Remedy:      "Saying it again changes nothing. Do what is being asked, or explain why you cannot.",
	Evidence:    "same reply in {n} steps, with no tool call",
	sees:        said | called | excused | progressed | exchanged,
	starts:      func(in *input) bool { return in.kind == said },
	newCounter:  func() counter { return &repeatedTexts{} },
}

const keepTexts = 8

type repeatedTexts struct{ entries []repeatedText }

type repeatedText struct {
	hash    uint64
	replies steps
}

func (r *repeatedTexts) see(in *input) Count {
	switch {
	case in.kind == progressed, in.kind == exchanged && in.polling:
		r.entries = r.entries[:0]
	case in.kind == exchanged:
	case in.kind != said:
		r.discount(in.step)
	case !in.withCalls:
		i := slices.IndexFunc(r.entries, func(e repeatedText) bool { return e.hash == in.text.Hash })
		if i < 0 {
			table.Push(&r.entries, repeatedText{hash: in.text.Hash}, keepTexts)
			i = len(r.entries) - 1
		}
		e := table.Touch(r.entries, i)
		e.replies.add(in.step)
		return Count{N: e.replies.count}
	}
	return Count{}
}

// discount takes back the words of a step that turned out to have a call.
func (r *repeatedTexts) discount(step int64) {
	for i := range r.entries {
		replies := &r.entries[i].replies
		if replies.latest == step {
			*replies = steps{count: replies.count - 1}
		}
	}
}

func (r *repeatedTexts) walk(c *codec.Codec) {
	for i := range codec.List(c, &r.entries) {
		e := &r.entries[i]
		c.Hashes(&e.hash)
		c.Ints(&e.replies.count, &e.replies.latest)
	}
}
