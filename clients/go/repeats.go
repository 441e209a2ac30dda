package doomstop

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// remembered bounds each table of repeats. Forgetting only makes a session ask less.
const remembered = 256

// repeats tells when an agent is going round faster than an observe could reach it: a call
// has just failed twice, or given one output three times, or its tool has just given one error
// twice. The default rules observe such a session anyway, so a healthy one is never
// slowed. It decides only whether to ask; the processor decides the rest.
type repeats struct {
	outcomes map[[2]string]bool // the successes seen, by call and output
	// These two hold only what happened since the last progress.
	calls  map[string]run // by identity
	errors map[string]run // by tool
}

type run struct {
	count, step int
	failed      bool
	outcome     string
	at          time.Time
}

// issue counts a call, and reports whether to ask about it.
func (r *repeats) issue(call issued, step int, now time.Time, window time.Duration) bool {
	if call.identity == "" {
		return false
	}
	same, failing := r.calls[call.identity], r.errors[call.tool]
	ask := (same.count >= 3 || same.count == 2 && same.failed) && now.Sub(same.at) < window ||
		failing.count >= 2 && now.Sub(failing.at) < window
	if same.step != step {
		same.count++
	}
	same.step, same.at = step, now
	remember(&r.calls, call.identity, same)
	return ask
}

func (r *repeats) finish(call issued, status events.Status, outcome string, now time.Time) {
	same := r.calls[call.identity]
	same.failed = status != events.OK
	if success := [2]string{call.identity, outcome}; status == events.OK && (call.identity == "" || outcome == "" || !r.outcomes[success]) {
		remember(&r.outcomes, success, true)
		clear(r.calls)
		clear(r.errors)
		same.count = 1
	} else if failing := r.errors[call.tool]; status == events.Failed && failing.step != same.step {
		if failing.outcome != outcome {
			failing.count = 0
		}
		remember(&r.errors, call.tool, run{count: failing.count + 1, step: same.step, outcome: outcome, at: now})
	}
	remember(&r.calls, call.identity, same)
}

func remember[K comparable, V any](table *map[K]V, key K, value V) {
	if *table == nil || len(*table) >= remembered {
		*table = map[K]V{}
	}
	(*table)[key] = value
}
