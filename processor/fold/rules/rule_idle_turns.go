package rules

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// idleTurns counts the turns in a row, from other agents or from retries, that brought no progress
// and no substantial text. It ends two agents thanking each other, and a hook that keeps sending one back.
var idleTurns = Rule{
	Name:        "idle_turns",
	Rungs:       Rungs{Observe: 6, Stop: 15},
	BeyondCalls: true,
	Cause:       "The last {n} turns brought no progress.",
	Remedy:      "Do not reply only to acknowledge. Do the work that is left, or say that there is none.",
	Evidence:    "{n} turns from agents or retries without progress",
	sees:        turned | resumed | said | called | excused | progressed,
	starts:      func(in *input) bool { return in.kind == turned },
	newCounter:  func() counter { return &turnsWithoutProgress{} },
}

type turnsWithoutProgress struct {
	count int64
	// returns are turns that may each be a sub-agent saying that it has finished, and are not counted.
	returns int64
	begun   bool // a turn has begun, and has taken no step yet
	retry   bool // that turn is a retry
	// unseen says that the latest turn was counted, but nothing is known of what it did. An agent that
	// reports neither words nor calls may have been working.
	unseen bool
}

func (t *turnsWithoutProgress) see(in *input) Count {
	switch in.kind {
	case turned:
		t.retry = in.source == events.Retry
		t.begun = t.retry || t.returns >= in.subAgents
		if !t.begun {
			t.returns++
		}
	case resumed:
		if t.begun {
			if !t.unseen {
				t.count++
			}
			t.begun = false
			t.unseen = !t.retry
			return Count{N: t.count}
		}
	default:
		t.unseen = false
		if in.kind == progressed || in.substantial || in.exempt || in.polling {
			t.count = 0
			t.returns = 0
		}
	}
	return Count{}
}

func (t *turnsWithoutProgress) walk(c *codec.Codec) {
	c.Ints(&t.count, &t.returns)
	c.Bools(&t.begun, &t.retry, &t.unseen)
}
