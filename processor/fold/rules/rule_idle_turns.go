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
	starts:      func(m *moment) bool { return m.kind == turned },
	newCounter:  func() counter { return &turnsWithoutProgress{} },
}

type turnsWithoutProgress struct {
	count int64
	// reports are turns that may each be a sub-agent saying that it has finished, and are not counted.
	reports int64
	begun   bool // a turn has begun, and has taken no step yet
	retry   bool // that turn is a retry
	// unseen says that the latest turn was counted, but nothing is known of what it did. An agent that
	// reports neither words nor calls may have been working.
	unseen bool
}

func (t *turnsWithoutProgress) see(m *moment) Count {
	switch m.kind {
	case turned:
		t.retry = m.source == events.Retry
		t.begun = t.retry || t.reports >= m.subAgents
		if !t.begun {
			t.reports++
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
		if m.kind == progressed || m.substantial || m.exempt || m.polling {
			t.count = 0
			t.reports = 0
		}
	}
	return Count{}
}

func (t *turnsWithoutProgress) walk(c *codec.Codec) {
	c.Ints(&t.count, &t.reports)
	c.Bools(&t.begun, &t.retry, &t.unseen)
}
