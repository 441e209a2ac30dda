package replay

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// A long session's timeline has its start, its end, and the steps that led to its latest commands.
const (
	firstEffects = 8000
	lastSteps    = 20
	// leadingSteps are shown before a command, since they are its evidence.
	leadingSteps = 8
	// latestCommands is how many warnings and blocks are shown, and how many stops and resumes.
	latestCommands = 200
)

// laterSteps returns the numbers of the steps that are shown, of those after a session's first effects.
func (r *Result) laterSteps(key []byte, t *tracked) (map[int64]bool, error) {
	var catches, stops []int64
	for n := firstEffects; n < t.Effects; n++ {
		m, err := r.effects.find(effectKey(key, n))
		if err != nil {
			return nil, err
		}
		switch {
		case m.Stopped || m.Expired || hasCommand(m, events.Resume):
			stops = addLatest(stops, m.Steps)
		case hasCommand(m, events.Observe) || hasCommand(m, events.Block):
			catches = addLatest(catches, m.Steps)
		}
	}
	shown := map[int64]bool{}
	show := func(through, count int64) {
		for step := through - count; step <= through; step++ {
			shown[step] = true
		}
	}
	for _, step := range slices.Concat(catches, stops) {
		show(step, leadingSteps)
	}
	show(t.Main.Session.Steps, lastSteps)
	return shown, nil
}

func hasCommand(m *report.Effect, action events.Action) bool {
	return slices.ContainsFunc(m.Commands, func(c *events.Command) bool { return c.Action == action })
}

func addLatest(steps []int64, step int64) []int64 {
	if len(steps) > 0 && steps[len(steps)-1] == step {
		return steps
	}
	return append(steps[max(0, len(steps)+1-latestCommands):], step)
}
