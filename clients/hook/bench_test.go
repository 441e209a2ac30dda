package hook

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// BenchmarkHook times the processes that Claude Code starts for one call, against a real
// processor, in a session whose log already has 2,000 steps.
func BenchmarkHook(b *testing.B) {
	w := &world{Rig: broker.Rig(b, topics.Layout{Partitions: 1})}
	url := w.Processor(b.TempDir(), "--policy", rig.File(b, "policy.yaml", "max_steps: 1000000\nmax_cost_usd: 10000")).URL()
	c := w.chat(b, claudeCode{})
	dir := b.TempDir()
	times := map[string][]time.Duration{}
	run := func(event, fields string) {
		cmd := exec.Command(rig.Binary(b), "hook", "claude-code", "--url", url, "--hook-dir", dir)
		cmd.Stdin = strings.NewReader(c.input(event, fields))
		start := time.Now()
		output, err := cmd.CombinedOutput()
		times[event] = append(times[event], time.Since(start))
		if err != nil || len(output) > 0 {
			b.Fatal(err, string(output))
		}
		times["cpu-of-one"] = append(times["cpu-of-one"], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	n := 0
	for ; n < 2000; n++ {
		c.write(claudeReply(n, fmt.Sprint("c", n)))
	}
	run("UserPromptSubmit", `"prompt":"Go."`)
	clear(times)

	for b.Loop() {
		n++
		call := fmt.Sprintf(`"tool_name":"Bash","tool_use_id":"c%d","tool_input":{"command":"touch file%d"}`, n, n)
		c.write(claudeReply(n, fmt.Sprint("c", n)))
		began := time.Now()
		run("PreToolUse", call)
		run("PostToolUse", fmt.Sprintf(`%s,"tool_response":{"stdout":"made file%d"}`, call, n))
		run("PostToolBatch", "")
		times["all-three"] = append(times["all-three"], time.Since(began))
	}
	for event, taken := range times {
		slices.Sort(taken)
		b.ReportMetric(float64(taken[len(taken)/2].Microseconds())/1000, "ms-median/"+event)
	}
}
