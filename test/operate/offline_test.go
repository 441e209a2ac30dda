package operate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/rig"
)

func says(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func TestDemo(t *testing.T) {
	stories := strings.Split(rig.Start(t, nil, "demo").Succeeds(), "\n\n")
	says(t, stories[1], "BLOCK repeat_failing", "STOP repeat_failing")
	says(t, stories[2], `"acme  corp"}  (not run)  BLOCK`)
	says(t, stories[3], "STOP max_cost")
	says(t, stories[4], "Left alone")
	says(t, stories[5], "BLOCK tool_paused", "5 of its 5 calls failed")
	says(t, stories[6], "Alert tool_paused")
}

func TestDevKeepsItsDataDir(t *testing.T) {
	dir := t.TempDir()
	dev := func() (*rig.Process, []string) {
		p := rig.Start(t, nil, "dev", "--kafka-listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data-dir", dir)
		p.URL()
		_, addr, _ := strings.Cut(p.Stderr(), "brokers=")
		return p, []string{"DOOMSTOP_BROKERS=" + strings.Fields(addr)[0]}
	}
	p, env := dev()
	rig.Start(t, env, "emit", demoSessions).Succeeds()
	p.Stop()
	_, env = dev()
	says(t, rig.Start(t, env, "session", "show").Succeeds(), "stuck-on-invoice")
	says(t, rig.Start(t, env, "replay", "--verify").Succeeds(), "0 differences")
}

func TestABadLineIsNamedAndTheRestFolded(t *testing.T) {
	lines := hostileLoop()
	lines[2] = `{"type":"usage","session_id":"s","step":1,"cost_usd":-1}`
	p := rig.Start(t, nil, "replay", "--format", "json", rig.File(t, "events.jsonl", strings.Join(lines, "\n")))
	p.Fails("events.jsonl:3: cost_usd: must not be negative")
	says(t, p.Stdout(), `"action":"stop"`, `{"kind":"session","tenant":`, `"steps":6,"tool_calls":6,"cost_usd":1.25,"stopped":true`)
}

func TestSuggestFindsCapsPollingAndNoise(t *testing.T) {
	var lines []string
	for session := range 8 {
		for step := 1; step <= 12; step++ {
			tool, arguments, output := "job_status", `{"job":7}`, "running"
			if step == 6 {
				output = "done"
			} else if step > 6 {
				tool, arguments, output = "bash", fmt.Sprintf(`{"command":"ls %d","description":"try %d"}`, (step-1)/2, step), fmt.Sprint("files of ", (step-1)/2)
			}
			head := fmt.Sprintf(`{"session_id":"s%d","time":%d,"step":%d,"call_id":"c%[3]d","type":`, session, 1_790_000_000+step, step)
			lines = append(lines, head+`"usage","cost_usd":0.1}`, fmt.Sprintf(`%s"tool_call","tool":%q,"arguments":%s}`, head, tool, arguments), fmt.Sprintf(`%s"tool_result","output":%q}`, head, output))
		}
	}
	events := rig.File(t, "events.jsonl", strings.Join(lines, "\n"))
	text := rig.Start(t, nil, "replay", "--suggest", events).Succeeds()
	p, err := policy.Parse("suggestion", text)
	rig.Must(t, err)
	if s := p.For(""); s.MaxSteps <= 12 || s.MaxSteps > 30 || s.MaxCost <= 1.2e9 || s.MaxCost > 3e9 || s.Tool("bash").LoopKey == nil {
		t.Errorf("got:\n%s", text)
	}
	says(t, rig.Start(t, nil, "replay", "--diff", "--policy", rig.File(t, "policy.yaml", text), events).Succeeds(), "No longer blocked: 8 sessions")
}
