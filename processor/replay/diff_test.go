package replay

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/test/rig"
)

func TestEveryDifferenceBetweenPoliciesHasItsName(t *testing.T) {
	const turn = `{"type":"turn","session_id":"s"}` + "\n"
	// The earlier stop is lifted at once, so fewer steps follow it than follow the later one.
	twoTurns := working("s", 10, "0") + turn + strings.ReplaceAll(working("s", 5, "0"), "edit", "read") + lateLoop()
	for _, c := range []struct {
		input, before, after string
		forth, back          report.ChangeKind
	}{
		{twoTurns, "", "max_steps: 10", report.StoppedEarlier, report.StoppedLater},
		{failing("s", "", 5, ""), "", "rules: {repeat_failing: {block: 4}}", report.BlockedLater, report.BlockedEarlier},
		{failing("s", "", 9, ""), "", "rules: {repeat_failing: {block: 5}}", report.BlockedLater, report.BlockedEarlier},
		{failing("s", "", 9, ""), "", "enforce: false", report.NoLongerEnforced, report.NewlyEnforced},
		{failing("s", "", 4, ""), "", "enforce: false", report.NoLongerEnforced, report.NewlyEnforced},
		{failing("s", "", 4, ""), "", `rules: {"*": off}`, report.NoLongerBlocked, report.NewlyBlocked},
		{failing("s", "", 3, "") + turn + strings.ReplaceAll(failing("s", "", 3, ""), "fetch", "get"), "", "tools: {get: {loop_key: false}}", report.BlockedDifferently, report.BlockedDifferently},
		{failing("s", "", 9, ""), "", "max_steps: 99", "", ""},
		{failing("s", "", 2, ""), "", "enforce: false", "", ""},
	} {
		kind := func(before, after string) report.ChangeKind {
			_, page := replayed(t, c.input, Options{Compare: true, Baseline: parsed(t, before), Policy: parsed(t, after)})
			if len(page.Comparison.Groups) == 0 {
				return ""
			}
			return page.Comparison.Groups[0].Kind
		}
		if forth, back := kind(c.before, c.after), kind(c.after, c.before); forth != c.forth || back != c.back {
			t.Errorf("%s: got %q and back %q, want %q and %q", c.after, forth, back, c.forth, c.back)
		}
	}
}

// lateLoop is nine failing steps whose labels follow those of any earlier ones.
func lateLoop() string { return strings.ReplaceAll(failing("s", "", 9, ""), `"step":`, `"step":10`) }

func TestADiffNamesTheSuccessesThatItInterrupts(t *testing.T) {
	input := conversation("quick", true, 1) + conversation("slow", true, 4) + conversation("lost", false, 4)
	result, page := replayed(t, input, Options{Compare: true, Policy: parsed(t, "rules: {repeat_failing: {block: 4}}")})
	var terminal bytes.Buffer
	rig.Must(t, page.Comparison.WriteText(&terminal, 5))
	for _, text := range []string{terminal.String(), shown(t, result, page)} {
		rig.Contains(t, text, "Blocked later: 2 sessions", "2 blocks from step 3", "1 block from step 4")
		_, interrupted, _ := strings.Cut(text, "Succeeded, but interrupted under the new policy: 1 session")
		interrupted, _, _ = strings.Cut(interrupted, "Caught sessions")
		rig.Contains(t, interrupted, "slow")
		rig.Equal(t, strings.Contains(interrupted, "lost") || strings.Contains(interrupted, "quick"), false)
	}
}

func TestVerdictsMoveTheSuggestedRungs(t *testing.T) {
	suggested := func(verdicts map[string][]bool) string {
		history := func(ctx context.Context, fn func(*Entry) error) error {
			for id, steps := range map[string]int{"short": 4, "long": 9} {
				rig.Must(t, played(id, policy.Default(), times(steps, move{"fetch", "{}", "error", "no"}))(ctx, fn))
				for _, loop := range verdicts[id] {
					finding := &session.Finding{Loop: loop, Rule: "repeat_failing", Tool: "fetch"}
					rig.Must(t, fn(&Entry{Resume: true, Order: &session.Order{Tenant: "acme", SessionID: id, Only: &session.Selection{}, Finding: finding}}))
				}
			}
			return nil
		}
		result, err := Fold(t.Context(), history, Options{Suggest: true})
		rig.Must(t, err)
		defer result.Close()
		text, err := result.Suggestion()
		rig.Must(t, err)
		parsed(t, text)
		return text
	}
	rig.Contains(t, suggested(nil), "the rungs keep their defaults")
	rig.Contains(t, suggested(map[string][]bool{"short": {true, false}, "long": {true}}),
		"1 of its 2 judged alarms a loop: a precision of 50.0%", "At 5 it interrupts 0 and catches 1", "repeat_failing: {observe: 2, block: 5, stop: 8}")
}
