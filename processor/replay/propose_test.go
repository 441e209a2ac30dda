package replay

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

// A move is a step of one call. In its texts, $W is a word that differs with each step.
type move struct{ tool, arguments, status, output string }

func shell(command, status, output string) move {
	return move{"Bash", fmt.Sprintf(`{"command":%q,"description":"check $W"}`, command), status, output}
}

func times(n int, moves ...move) (all []move) {
	for range n {
		all = append(all, moves...)
	}
	return all
}

// played is the history of a session of acme that made the moves under a policy.
func played(id string, under *policy.Policy, moves []move) History {
	return OneSession(func(_ context.Context, fn func(*Entry) error) error {
		for i, m := range moves {
			word := strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, strconv.Itoa(1000+i))
			head := fmt.Sprintf(`{"tenant":"acme","session_id":%q,"step":%d,"call_id":"c%[2]d","type":`, id, i+1)
			lines := []string{
				head + fmt.Sprintf(`"tool_call","tool":%q,"arguments":%s}`, m.tool, m.arguments),
				head + fmt.Sprintf(`"tool_result","status":%q,"output":%q}`, m.status, m.output),
			}
			if m.tool == "" {
				lines = []string{head + fmt.Sprintf(`"text","text":%q}`, m.output)}
			}
			for _, line := range lines {
				data := []byte(strings.ReplaceAll(line, "$W", word))
				e, err := events.Decode(data)
				if err == nil {
					err = fn(&Entry{Event: e, Data: data, Policy: under})
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}, "acme", id)
}

func alarmOf(t rapid.TB, history History) *session.Finding {
	t.Helper()
	alarm, err := LastAlarm(context.Background(), history, "", "")
	if err != nil {
		t.Fatal(err)
	}
	return alarm
}

func proposed(t rapid.TB, under *policy.Policy, moves []move) *Proposal {
	t.Helper()
	history := played("marked", under, moves)
	alarm := alarmOf(t, history)
	if alarm == nil {
		t.Fatal("there is no alarm")
		return nil
	}
	proposal, err := Propose(context.Background(), history, "acme", *alarm, under)
	if err != nil {
		t.Fatal(err)
	}
	return proposal
}

func TestTheProposalIsTheNarrowestThatSpares(t *testing.T) {
	const token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
	for name, c := range map[string]struct {
		moves []move
		adds  string
	}{
		"a check that passes": {times(4, shell("make status", "ok", "building")),
			`- {arguments: {command: "make status"}, role: poll, rules: {repeat_polling: off}}`},
		"a check that fails": {times(6, shell("curl localhost", "error", "refused")),
			`- {arguments: {command: "curl localhost"}, loop_key: false}`},
		"after a true loop": {append(times(3, shell("rm x", "error", "no")), times(4, shell("ls *.go", "ok", "a.go"))...),
			"when:\n          - {arguments: {command: {regex: \"(?s)^ls \\\\*\\\\.go$\"}}, role: poll, rules: {repeat_polling: off}}\n"},
		"a credential": {times(3, shell("gh run view --token "+token+" 7", "error", "pending")),
			`{command: "gh run view --token * 7"}`},
		"no arguments": {times(4, move{"status", "{}", "ok", "busy"}), `{arguments: {".": "{}"}, role: poll`},
		"one error from like calls": {times(6, shell("git cat-file -e $W", "error", "not a valid object")),
			`- {arguments: {command: "git cat-file -e *"}, rules: {same_error: off}}`},
		"one error from unlike calls": {times(6, shell("$W", "error", "not found")),
			"Bash:\n        rules:\n          same_error: {block: 12, stop: 15}"},
		"words": {times(8, move{output: "I am still waiting for the build."}), "acme:\n    rules:\n      repeat_text: {stop: 16}"},
	} {
		t.Run(name, func(t *testing.T) {
			proposal := proposed(t, policy.Default(), c.moves)
			rig.Contains(t, proposal.Adds, c.adds)
			rig.Equal(t, proposal.Policy.Text, proposal.Adds)
			rig.Equal(t, strings.Contains(proposal.Adds, "rm x"), false)

			history := played("marked", policy.Default(), c.moves)
			_, err := Propose(t.Context(), history, "acme", *alarmOf(t, history), proposal.Policy)
			rig.Fails(t, err, ErrAlreadySpared)
		})
	}
}

func TestAMarkedFalseAlarmDoesNotRecurAndATrueLoopIsStillBlocked(t *testing.T) {
	bases := []*policy.Policy{
		policy.Default(),
		parsed(t, "enforce: false"),
		parsed(t, "mode: strict\ntools: {Bash: {loop_key: [command]}}"),
		parsed(t, `tools: {"B*": {loop_key: {ignore: [description]}, when: {arguments: {command: "*"}, rules: {repeat_failing: {stop: 4}}}}}`),
	}
	seeded.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom(bases).Draw(t, "policy")
		status := rapid.SampledFrom([]string{"ok", "error"})
		command := "run " + rapid.StringMatching(`[ -~é]{0,12}`).Draw(t, "command")
		cycle := []move{shell(command, status.Draw(t, "status"), "not yet")}
		if !base.For("").Strict && rapid.Bool().Draw(t, "with a second call") {
			cycle = append(cycle, move{"look", `{"at":["x","screen"]}`, status.Draw(t, "second status"), "the same"})
		}
		changed := proposed(t, base, times(rapid.IntRange(5, 9).Draw(t, "rounds"), cycle...)).Policy

		if alarm := alarmOf(t, played("next", changed, times(rapid.IntRange(5, 60).Draw(t, "next rounds"), cycle...))); alarm != nil {
			t.Fatalf("%+v recurs under\n%s", alarm, changed.Text)
		}
		stuck := times(4, shell(command+" --force", status.Draw(t, "status of the loop"), "no"))
		was, is := alarmOf(t, played("stuck", base, stuck)), alarmOf(t, played("stuck", changed, stuck))
		if is == nil || *is != *was {
			t.Fatalf("a true loop gets %+v, and no longer %+v, under\n%s", is, was, changed.Text)
		}
	})
}
