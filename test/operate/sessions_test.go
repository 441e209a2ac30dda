// Package operate_test tries what operators use: a real Prometheus, the deployment files, and the
// commands that need no cluster.
package operate_test

import "fmt"

const (
	hostile      = "<img src=x onerror=alert(1)>"
	demoSessions = "../../cmd/doomstop/internal/demo/sessions.jsonl"
)

func hostileLoop() (lines []string) {
	for step := 1; step <= 6; step++ {
		head := fmt.Sprintf(`{"session_id":"</a>%s&x=1","tenant":"\"%[1]s","step":%d,"type":`, hostile, step)
		lines = append(lines, head+`"usage","cost_usd":0.25}`, head+`"tool_call","tool":"`+hostile+`\u001b[2J","arguments":{"q":"private`+hostile+`"}}`)
	}
	return lines
}
