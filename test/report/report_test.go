// Package report_test looks at the HTML report in a real browser.
package report_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

const (
	hostile      = "<img src=x onerror=alert(1)>"
	demoSessions = "../../cmd/doomstop/internal/demo/sessions.jsonl"
)

// loop is a session that repeats a call. Its names go into JSON as they are.
func loop(session, tool string, steps int) string {
	var lines strings.Builder
	for step := 1; step <= steps; step++ {
		head := fmt.Sprintf(`{"session_id":"%s","step":%d,"type":`, session, step)
		lines.WriteString(head + `"usage","cost_usd":0.05}` + "\n")
		lines.WriteString(head + `"tool_call","tool":"` + tool + `","arguments":{"q":"private` + hostile + strings.Repeat("x", 300) + `"}}` + "\n")
	}
	return lines.String()
}

func open(t *testing.T, b *browser.Browser, args ...string) *rig.Process {
	page := filepath.Join(t.TempDir(), "report.html")
	replay := rig.Start(t, nil, append([]string{"replay", "--html", page}, args...)...)
	replay.Wait()
	b.Open("file://" + page)
	return replay
}

func TestTheReportKeepsTextAsText(t *testing.T) {
	b := browser.Start(t)
	events := rig.File(t, "events.jsonl", loop(`</a>\"`+hostile, hostile+`\u001b[2J`, 6))
	for flag, content := range map[string]bool{"--top=1": false, "--content": true} {
		terminal := open(t, b, flag, events).Succeeds()
		b.Shows(hostile+`\x1b[2J`, "stopped")
		rig.Equal(t, strings.Contains(b.Eval("document.body.innerHTML"), "private"), content)
		rig.Equal(t, strings.Contains(terminal, "private"), content)
		rig.Equal(t, strings.Contains(terminal, "\x1b"), false)
		rig.Equal(t, b.Eval(`performance.getEntriesByType("resource").length + document.querySelectorAll("[src], link").length`), "0")
	}
}

func TestTheReportFindsASessionOrAToolByKeyboard(t *testing.T) {
	b := browser.Start(t)
	input := loop("long-run", "send_mail", 60)
	for n := range 60 {
		input += loop(fmt.Sprint("run-", n), "fetch", 3)
	}
	open(t, b, rig.File(t, "events.jsonl", input)).Succeeds()
	b.Shows("All 61", "run-59")
	b.Type("\tRUN-59")
	b.Shows("1 match")
	rig.Equal(t, strings.Contains(b.Text(), "run-58"), false)
	b.Type(strings.Repeat("\b", 6) + "send_m")
	b.Shows("2 matches") // the session and the tool
	b.Type("\t\r")
	b.Shows("60\tsend_mail")
}

func TestTheReportSaysWhatItCouldNotRead(t *testing.T) {
	b := browser.Start(t)
	open(t, b, rig.File(t, "events.jsonl", loop("s", "fetch", 2)+`{"type":"tool_call","session_id":"s"}`)).Fails("could not be read")
	b.Shows("1 part of the input could not be read", "events.jsonl:5", "step is required")
}

func TestTheReportHasTheSameEvidenceOnEveryScreenAndOnPaper(t *testing.T) {
	b := browser.Start(t)
	long := strings.Repeat("a-long-name", 20)
	open(t, b, "--content", rig.File(t, "events.jsonl", loop(long, long, 50)+loop("other", "fetch", 3))).Succeeds()
	paper := browser.Screen{Name: "paper", Width: 718, Height: 1000, Dark: true, Print: true}
	b.Use(paper)
	b.Shows("$2.45", "threshold 3", "private") // of a timeline that is folded on a screen
	b.Fits()
	rig.Equal(t, b.Eval("getComputedStyle(document.body).color"), "rgb(24, 32, 44)")
	b.Eval(`document.querySelector("details").open = true`)
	for _, screen := range browser.Screens() {
		b.Use(screen)
		b.Shows("$2.45", "threshold 3", "private", "stop: repeat_failing")
		b.Fits()
		rig.Equal(t, b.Eval("getComputedStyle(document.body).color") == "rgb(24, 32, 44)", !screen.Dark)
	}
}

func TestTheReportShowsWhatAPolicyChanges(t *testing.T) {
	b := browser.Start(t)
	open(t, b, "--diff", "--policy", "../../deploy/policies/tight.yaml", demoSessions).Succeeds()
	b.Shows("What the new policy changes", "Newly stopped: 1 session", "costly-research")
	open(t, b, "--policy", "../../deploy/policies/tight.yaml", demoSessions).Succeeds()
	for _, screen := range browser.Screens() {
		b.Use(screen)
		b.Shows("stuck-on-invoice")
		b.Screenshot("report-" + screen.Name)
	}
}

func TestTheReportSaysWhatItCouldNotJudge(t *testing.T) {
	b := browser.Start(t)
	var lines string
	for step := range 20 {
		lines += fmt.Sprintf(`{"type":"tool_call","session_id":"s","key_id":"<b>k","step":%d,"tool":"t"}`+"\n", step)
	}
	open(t, b, rig.File(t, "bare.jsonl", lines)).Succeeds()
	b.Shows("Key <b>k of tenant default is unguarded: 0 of 20 steps", "Send arguments or a loop_key")
	for _, screen := range browser.Screens() {
		b.Use(screen)
		b.Fits()
		b.Screenshot("unjudged-" + screen.Name)
	}
}

func TestTheReportNamesItsFiltersOnPaperToo(t *testing.T) {
	b := browser.Start(t)
	lines := strings.ReplaceAll(loop("one", "fetch", 3)+loop("two", "send", 3), `{"session_id"`, `{"tenant":"acme","time":"2026-11-12T09:00:00Z","session_id"`)
	terminal := open(t, b, "--tenant", "acme", "--since", "2026-11-01", rig.File(t, "events.jsonl", lines)).Succeeds()
	const filter = "Only tenant acme; sessions active since 2026-11-01 00:00:00 UTC"
	rig.Contains(t, terminal, filter)
	b.Shows(filter)
	b.Type("\tsend")
	b.Use(browser.Screen{Name: "paper", Width: 718, Height: 1000, Print: true})
	b.Shows(filter, "only what matches “send”: 2 matches")
	b.Screenshot("filtered-paper")
}

func TestTheReportQuotesNothingWithoutContentAndKeepsLinesWithIt(t *testing.T) {
	b := browser.Start(t)
	input := rig.File(t, "events.jsonl", `{"type":"tool_call","session_id":"s","step":1,"call_id":"c","tool":"write","arguments":{"text":"first\nsecond C:\\new"}}
{"type":"tool_result","session_id":"s","call_id":"c","output":"one\r\ntwo\u001b[2J"}
{"type":"tool_result","session_id":"s","call_id":"c","status":"a \"private\" matter"}
{"type":"usage","session_id":"s","step":2,"time":"private time"}
`)
	open(t, b, input).Fails("could not be read")
	b.Shows("events.jsonl:3: status: the value is not ok", "events.jsonl:4")
	rig.Equal(t, strings.Contains(b.Eval("document.body.innerHTML"), "private"), false)
	open(t, b, "--content", input).Fails("could not be read")
	b.Shows("private time", "first\nsecond C:\\\\new", "one\ntwo\\x1b[2J")
}

func TestTheReportShowsAMovedBlockAndTheSuccessThatItInterrupts(t *testing.T) {
	b := browser.Start(t)
	const step = `,{"role":"assistant","tool_calls":[{"id":"c","type":"function","function":{"name":"fetch","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"Error: no"}`
	input := rig.File(t, "runs.jsonl", `{"id":"patient","success":true,"messages":[{"role":"user","content":"go"}`+strings.Repeat(step, 5)+"]}\n")
	open(t, b, "--diff", "--policy", rig.File(t, "policy.yaml", "rules: {repeat_failing: {block: 4}}"), input).Succeeds()
	for _, screen := range browser.Screens() {
		b.Use(screen)
		b.Shows("Blocked later: 1 session", "3 blocks from step 3", "2 blocks from step 4", "Succeeded, but interrupted under the new policy: 1 session")
		b.Fits()
		b.Screenshot("diff-" + screen.Name)
	}
}
