package console_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

// repeat makes one successful call again and again. The fourth is blocked and the seventh stopped.
func (r *run) repeat(command string, steps int) (lines []string) {
	for range steps {
		lines = append(lines, r.call("0.02", "Bash", command, "ok", "the same")...)
	}
	return lines
}

type judged struct {
	Verdict  ops.Verdict  `json:"verdict"`
	Session  ops.Session  `json:"session"`
	Proposal ops.Proposal `json:"proposal"`
}

func TestAMarkedFalseAlarmDoesNotRecurAndATrueLoopIsStillBlocked(t *testing.T) {
	t.Parallel()
	const command = "make private-target"
	f := startFleet(t, "# Ours.\nmax_steps: 99\n")
	f.fold(acme("marked").repeat(command, 7), acme("alike").repeat(command, 4), acme("stuck").repeat("ls", 7), acme("healthy").work(2))

	f.post("/v1/sessions/marked/verdict", `{"why":"x"}`).is(400, "loop is missing")
	f.post("/v1/sessions/healthy/verdict", `{"loop":false,"why":"x"}`).is(404, "no such block or stop")
	rig.Equal(t, decode[judged](f.post("/v1/sessions/stuck/verdict", `{"loop":true,"why":"it was"}`)).Session.State, ops.Stopped)
	marked := decode[judged](f.post("/v1/sessions/marked/verdict", `{"loop":false,"why":"it waits for the build"}`))
	rig.Equal(t, marked.Session.State, ops.Running)
	rig.Contains(t, marked.Proposal.Adds, command)
	impact := marked.Proposal.Impact
	rig.Equal(t, [3]int64{impact.Sessions, impact.Changed, impact.Loops}, [3]int64{4, 2, 0})
	rig.Equal(t, decode[ops.Verdicts](f.get("/v1/verdicts")).Rules, []ops.Precision{{Rule: "repeat_unchanged", Loops: 1, FalseAlarms: 1, Precision: 0.5}})
	f.get("/v1/verdicts?tenant=globex").is(200, `"rules":[]`)

	// A session that was only blocked goes on too, and until the proposal is applied the alarm recurs.
	rig.Equal(t, decode[judged](f.post("/v1/sessions/alike/verdict", `{"loop":false,"why":"so does this"}`)).Session.State, ops.Running)
	f.fold(acme("meanwhile").repeat(command, 4))
	rig.Equal(t, f.session("meanwhile").State, ops.Blocked)
	leaks := func(topic string) (found bool) {
		f.Each(topic, 0, func(r *stream.Record) { found = found || strings.Contains(string(r.Value), "private-target") })
		return found
	}
	rig.Equal(t, leaks(f.Topics.Admin), false)

	address := fmt.Sprint("/v1/verdicts/", marked.Verdict.Number)
	apply := fmt.Sprintf(`{"proposal":%q,"why":"agreed"}`, marked.Proposal.ID)
	f.post(address+"/apply", `{"proposal":"another","why":"x"}`).is(409)
	once := f.with("Idempotency-Key", "k")
	rig.Equal(t, once.post(address+"/apply", apply).is(200).body, once.post(address+"/apply", apply).is(200).body)
	f.post(address+"/apply", apply).is(409, "already")
	rig.Equal(t, decode[judged](f.get(address)).Proposal.State, ops.Spared)
	f.get(address + "?tenant=globex").is(404)

	elsewhere := &run{tenant: "globex", key: "bot", id: "elsewhere", model: "small"}
	f.fold(acme("again").repeat(command, 40), acme("true-loop").repeat("make clean", 4), elsewhere.repeat(command, 4))
	rig.Equal(t, f.session("again").Observes+f.session("again").Blocks, 0)
	rig.Equal(t, f.session("true-loop").State, ops.Blocked)
	rig.Equal(t, f.session("elsewhere").State, ops.Blocked)
	rig.Equal(t, leaks(f.Topics.Control), false)
	f.get("/v1/actions").is(200, "was not a loop (repeat_unchanged on Bash)").lacks("private-target")
	rig.Contains(t, f.Run("policy", "show"), "# Ours.\nmax_steps: 99\ntenants:")
	f.Run("replay", "--verify")
}

func TestAVerdictFromTheCommandLine(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	f.fold(acme("s").repeat("make status", 7))
	f.post("/v1/sessions/s/stop", `{"why":"do not resume"}`).is(200)

	// The operator's stop has taken the place of the rule's, which only the history still shows.
	said := f.Run("verdict", "not-a-loop", "s", "--why", "it waits")
	rig.Contains(t, said, "do not resume", "s was not a loop (repeat_unchanged on Bash)", `{q: "make status"}`, "it would have changed 1")
	_, next, _ := strings.Cut(said, "To apply it: doomstop ")
	rig.Contains(t, f.Run(strings.Fields(next)...), "is now in force")
	rig.Equal(t, f.session("s").State, ops.Stopped)
	rig.Equal(t, slices.Contains(strings.Fields(f.Run("verdict", "show")), "0.0%"), true)

	export := t.TempDir() + "/history.jsonl.gz"
	f.Run("export", export)
	rig.Contains(t, f.Run("replay", "--suggest", export), "0 of its 1 judged alarm a loop")
}

func TestFromAFalseAlarmToItsFixByKeyboard(t *testing.T) {
	b := browser.Start(t)
	f := startFleet(t, "")
	const command = "gh run view 4711 --json status " + hostile
	f.fold(acme("release-7f3a").repeat(command, 7), acme("release-91c2").repeat(command, 5), acme("stuck").loop("fetch", 6))
	look := func(name string) {
		for _, screen := range slices.Backward(browser.Screens()) {
			b.Use(screen)
			b.Fits()
			b.Screenshot(name + "-" + screen.Name)
			rig.Equal(t, b.Eval(lowContrast), "")
		}
	}
	b.Open(f.base + "/session?id=release-7f3a")
	look("to-judge")
	tabTo(t, b, "This was not a loop")
	b.Type("\r")
	b.Shows("was not in a loop?", "The whole session: repeat_unchanged on Bash")
	look("not-a-loop")
	answer(t, b, "it waits for the release build\r")
	b.Shows("The verdict is recorded", "The narrowest change", command, "Of 3 sessions", "release-91c2", "left alone")
	rig.Equal(t, f.session("release-7f3a").State, ops.Running)
	look("proposal")
	answer(t, b, "\r")
	b.Shows("The change is applied", "would not raise this alarm")

	b.Open(f.base + "/was-a-loop?id=stuck")
	answer(t, b, "the service is gone\r")
	b.Shows("repeat_failing\t100.0%", "repeat_unchanged\t0.0%")
	look("verdicts")
}
