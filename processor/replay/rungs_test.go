package replay

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/test/rig"
)

func many(name string, n int, success bool, steps int) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(conversation(fmt.Sprint(name, i), success, steps))
	}
	return all.String()
}

func TestSuggestedRungsFollowTheOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		history, want       string
		interrupted, caught int64
	}{
		"raised over sessions that retry and succeed": {
			history: many("ok", 3, true, 4) + many("bad", 5, false, 12),
			want:    "At 3 it interrupts 3 and catches 5 failed sessions. At 5 it interrupts 0 and catches 5 failed sessions.\n  repeat_failing: {observe: 2, block: 5, stop: 8}",
			caught:  5,
		},
		"kept where that would lose many catches": {
			history:     many("ok", 1, true, 3) + many("bad", 11, false, 3),
			want:        "repeat_failing: {observe: 2, block: 3, stop: 6}",
			interrupted: 1,
			caught:      11,
		},
		"lowered on the word of many successes": {
			history: many("ok", 200, true, 1) + many("bad", 2, false, 5),
			want:    "same_error: {observe: 2, block: 3, stop: 6}",
			caught:  2,
		},
		"not lowered on the word of few": {
			history: many("ok", 20, true, 1) + many("bad", 2, false, 5),
			want:    "same_error: {observe: 3, block: 6, stop: 9}",
			caught:  2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, _ := replayed(t, c.history, Options{Suggest: true})
			suggestion, err := result.Suggestion()
			rig.Must(t, err)
			rig.Contains(t, suggestion, c.want)
			_, page := replayed(t, c.history, Options{Policy: parsed(t, suggestion)})
			rig.Equal(t, [2]int64{page.Outcomes.Interrupted, page.Outcomes.Caught}, [2]int64{c.interrupted, c.caught})
		})
	}
}

func TestEveryLadderThatCanBeSuggestedIsAValidPolicy(t *testing.T) {
	for _, rule := range rules.All() {
		now := cmp.Or(rule.Rungs.Block, rule.Rungs.Stop)
		for rung := int64(lowestRung); rung < 30; rung++ {
			parsed(t, fmt.Sprintf("rules: {%s: %s}", rule.Name, ladder(rule.Rungs, rung-now, rule.Most)))
		}
	}
}

func TestAPolicyMayTurnADefaultSteerOff(t *testing.T) {
	var history strings.Builder
	for step := range 40 { // five calls go round, and every seventh step is progress
		call := step % 5
		if step%7 == 6 {
			call = 100 + step
		}
		head := fmt.Sprintf(`{"session_id":"s","step":%d,"call_id":"c%[1]d","type":`, step)
		fmt.Fprintf(&history, "%s\"tool_call\",\"tool\":\"t\",\"arguments\":%d}\n%[1]s\"tool_result\",\"output\":\"%[2]d\"}\n", head, call)
	}
	steers := func(policy string) (count int) {
		replayed(t, history.String(), Options{Policy: parsed(t, policy), Control: func(c events.Control, _ *Entry) error {
			if c.Command.Advice != "" {
				count++
			}
			return nil
		}})
		return count
	}
	if steers("") == 0 {
		t.Error("the default policy gave no advice")
	}
	rig.Equal(t, steers("rules: {old_answers: {steer: off}}"), 0)
}
