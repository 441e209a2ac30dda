package rules

import "github.com/doomstop/doomstop/state/codec"

// These three rules share out the streak of one call, by what came of it.
var (
	repeatFailing = Rule{
		Name:       "repeat_failing",
		Rungs:      Rungs{Observe: 2, Block: 3, Stop: 6},
		Cause:      "The same call has been made {n} times without progress.",
		Remedy:     "Read the error, then change the arguments or use another tool. If nothing else can work, say so.",
		Evidence:   "same call in {n} steps without progress",
		sees:       called,
		newCounter: func() counter { return failingRepeats{} },
	}
	repeatUnchanged = Rule{
		Name:       "repeat_unchanged",
		Rungs:      Rungs{Observe: 3, Block: 4, Stop: 7},
		Cause:      "The same call has been made {n} times and its result has not changed.",
		Remedy:     "Use the result that you already have, and take the next step.",
		Evidence:   "same call in {n} steps, nothing new in its result",
		sees:       called,
		newCounter: func() counter { return unchangedRepeats{} },
	}
	repeatPolling = Rule{
		Name:       "repeat_polling",
		Rungs:      Rungs{Observe: 5, Block: 20, Stop: 23},
		Cause:      "The same call has been made {n} times and its result has not changed.",
		Remedy:     "Check that what you are waiting for is really running. If it is not, stop waiting and say so.",
		Evidence:   "polled in {n} steps, nothing new in its result",
		sees:       called,
		newCounter: func() counter { return pollingRepeats{} },
	}
)

// stateless is embedded by a counter that reads all it needs from the input.
type stateless struct{}

func (stateless) walk(*codec.Codec) {}

type (
	failingRepeats   struct{ stateless }
	unchangedRepeats struct{ stateless }
	pollingRepeats   struct{ stateless }
)

func (failingRepeats) see(in *input) Count {
	if !in.repeats() || in.lastSucceeded() || in.polling {
		return Count{}
	}
	return Count{N: min(in.streak.length, in.streak.failing), Blocked: &in.streak.blocked}
}

func (unchangedRepeats) see(in *input) Count {
	if !in.repeats() || !in.lastSucceeded() || in.polling {
		return Count{}
	}
	return Count{N: in.streak.length, Blocked: &in.streak.blocked}
}

func (pollingRepeats) see(in *input) Count {
	if !in.repeats() || !in.polling {
		return Count{}
	}
	return Count{N: in.streak.length, Blocked: &in.streak.blocked}
}

// repeats reports whether the call at hand can be judged as a repeat.
func (in *input) repeats() bool { return in.streak != nil && !in.outstanding }

func (in *input) lastSucceeded() bool { return in.streak.succeeded && !in.blind }
