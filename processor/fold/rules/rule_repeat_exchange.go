package rules

import "github.com/doomstop/doomstop/state/codec"

// repeatExchange counts the exchanges in a row that have all been had before, and the one that they
// repeat. It ends the loop of an agent whose calls and results are text.
var repeatExchange = Rule{
	Name:        "repeat_exchange",
	Rungs:       Rungs{Observe: 3, Stop: 7},
	BeyondCalls: true,
	Cause:       "The same action has brought the same answer {n} times.",
	Remedy:      "Read that answer, then try something else. If nothing else can work, say so.",
	Evidence:    "same reply, same message after it, {n} times",
	sees:        exchanged | resumed | progressed,
	starts:      func(in *input) bool { return in.kind == exchanged },
	newCounter:  func() counter { return &repeatedExchanges{} },
}

// waitsPerRepeat lets an agent that waits go on for about as long as one that polls with a tool.
const waitsPerRepeat = 3

type repeatedExchanges struct {
	repeats int64
	waits   int64 // repeats whose action is a wait
}

func (r *repeatedExchanges) see(in *input) Count {
	switch {
	case in.kind == resumed:
		if repeats := r.repeats + r.waits/waitsPerRepeat; repeats > 0 {
			return Count{N: repeats + 1}
		}
	case in.kind == progressed || in.news != known:
		*r = repeatedExchanges{}
	case in.polling:
		r.waits++
	default:
		r.repeats++
	}
	return Count{}
}

func (r *repeatedExchanges) walk(c *codec.Codec) { c.Ints(&r.repeats, &r.waits) }
