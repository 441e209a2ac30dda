package policy

import (
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

// Pause is a tool's pause_when_failing.
type Pause struct {
	// Calls names the calls that are counted and paused together: events.AllCalls, or the match of
	// the case that set it. ID is a small hash of that, and never 0.
	Calls string
	ID    int64

	Sessions  int64
	ErrorRate float64
	Window    time.Duration
	Rest      time.Duration
}

// DefaultPause is what `pause_when_failing: true` means.
func DefaultPause() Pause {
	return Pause{Sessions: 5, ErrorRate: 0.8, Window: time.Minute, Rest: 30 * time.Second}
}

// PauseID returns the ID of the Pause with these Calls.
func PauseID(calls string) int64 { return int64(xxhash.Sum64String(calls)>>33) | 1 }

// FindPause returns the pause of the tool or of one of its cases that has an ID, or nil.
func (t *Tool) FindPause(id int64) *Pause {
	if t.Pause != nil && t.Pause.ID == id {
		return t.Pause
	}
	for _, c := range t.cases {
		if pause := c.tool.FindPause(id); pause != nil {
			return pause
		}
	}
	return nil
}

// readPause reads the pause of a tool's entry or case. One that sets none shares what it inherits.
func readPause(entry node, inherited *Pause) *Pause {
	n := entry.child("pause_when_failing")
	if n.value == nil {
		return inherited
	}
	pause := DefaultPause()
	if inherited != nil {
		pause = *inherited
	}
	pause.Calls = nameCalls(entry.child("arguments"))
	pause.ID = PauseID(pause.Calls)
	if _, isMap := n.value.(map[string]any); !isMap {
		var on bool
		if n.boolean(&on); !on {
			return nil
		}
		return &pause
	}
	n.only("sessions", "error_rate", "window", "rest")
	if n.child("sessions").off() {
		n.child("sessions").fail("cannot be off; say pause_when_failing: false")
	}
	n.child("sessions").count(&pause.Sessions)
	n.child("error_rate").ratio(&pause.ErrorRate, 1)
	n.child("window").duration(&pause.Window, time.Second, time.Hour)
	n.child("rest").duration(&pause.Rest, time.Second, time.Hour)
	return &pause
}

// nameCalls writes a case's match on one line, which is the same wherever the case stands in the file.
func nameCalls(arguments node) string {
	const longest = 200
	if arguments.value == nil {
		return events.AllCalls
	}
	text, err := json.Marshal(arguments.value, json.Deterministic(true))
	if err != nil {
		arguments.fail("must be text and numbers")
	}
	if len(text) <= longest {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:longest]), "") + "… " + events.DeriveID(string(text))
}
