package doomstop

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// remembered bounds each table of repeats. Forgetting only makes a session ask less.
const remembered = 256

// repeats tells when an agent is going round faster than an observe could reach it: a call has
// failed twice, or given one output three times in quick succession, or its tool has given one
// error twice, or the model has said the same twice. It decides only whether to ask; the
// processor decides the rest.
type repeats struct {
	successes map[success]bool
	// These hold only what happened since the last progress.
	calls  map[string]callRun  // by identity
	errors map[string]errorRun // by tool
	said   string
}

type success struct{ identity, outcome string }

type callRun struct {
	count  int
	step   int
	failed bool
	quick  bool // the latest came soon after the one before
	at     time.Time
}

type errorRun struct {
	count   int
	step    int
	outcome string
}

func (r *repeats) goingRound(call issued) bool {
	same := r.calls[call.identity]
	return same.count >= 2 && same.failed || same.count >= 3 && same.quick || r.errors[call.tool].count >= 2
}

// issue counts a call, and reports whether to ask about it.
func (r *repeats) issue(call issued, step int, now time.Time, window time.Duration) bool {
	if call.identity == "" {
		return false
	}
	same := r.calls[call.identity]
	same.quick = now.Sub(same.at) < window
	same.at = now
	remember(&r.calls, call.identity, same)
	ask := r.goingRound(call)
	if same.step != step {
		same.count++
	}
	same.step = step
	r.calls[call.identity] = same
	return ask
}

// finish counts a result, and reports whether to ask about it.
func (r *repeats) finish(call issued, status events.Status, outcome string) bool {
	same := r.calls[call.identity]
	same.failed = status != events.OK
	result := success{call.identity, outcome}
	known := call.identity != "" && outcome != "" && r.successes[result]
	failing := r.errors[call.tool]
	switch {
	case status == events.OK && !known:
		remember(&r.successes, result, true)
		clear(r.calls)
		clear(r.errors)
		r.said = ""
		same.count = 1
	case status == events.Failed && failing.step != same.step:
		if failing.outcome != outcome {
			failing.count = 0
		}
		remember(&r.errors, call.tool, errorRun{count: failing.count + 1, step: same.step, outcome: outcome})
	}
	remember(&r.calls, call.identity, same)
	return call.identity != "" && status != events.Blocked && r.goingRound(call)
}

// say counts a text, and reports whether to ask about it.
func (r *repeats) say(digest string) bool {
	again := r.said == digest
	r.said = digest
	return again
}

func remember[K comparable, V any](table *map[K]V, key K, value V) {
	if *table == nil || len(*table) >= remembered {
		*table = map[K]V{}
	}
	(*table)[key] = value
}
