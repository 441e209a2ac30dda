package transcript

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// A list or an object of tiny items must not cost a parsed value for each.
func TestMemoryFollowsBytesWhateverTheShape(t *testing.T) {
	const size = 1 << 18
	var names strings.Builder
	for n := 0; names.Len() < size; n++ {
		fmt.Fprintf(&names, `"%x":1,`, n)
	}
	const reply = `{"role":"assistant","content":"Hi."}`
	for _, shape := range []string{
		`{NAMES"messages":[` + reply + `]}`,
		`{"usage":[ITEMS],"messages":[` + reply + `]}`,
		`{"messages":[{"role":"assistant","content":[ITEMS]}]}`,
		`{"info":{"id":"s"},"messages":[{"info":{"role":"user"},"parts":[ITEMS]}]}`,
		`{"sessionId":"s","startTime":1,"messages":[{"id":"a","type":"gemini","toolCalls":[ITEMS]}]}`,
		`{"schema_version":"ATIF","subagent_trajectories":[ITEMS],"steps":[{"source":"agent","observation":{"results":[ITEMS]}}]}`,
		`{"history":[{"source":"user","action":"message","args":{}},ITEMS],"metrics":{"token_usages":[ITEMS]}}`,
		`{"type":"assistant.message","data":{NAMES"content":"Hi."}}`,
	} {
		text := strings.NewReplacer("NAMES", names.String(), "ITEMS", strings.Repeat("1,", size/2)+"1").Replace(shape)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := read(t, text)
		runtime.ReadMemStats(&after)
		if times := int(after.TotalAlloc-before.TotalAlloc) / len(text); times > 16 || len(got.events) == 0 {
			t.Errorf("%s allocates %d times its size, and gives %d events: %v", shape, times, len(got.events), got.problems)
		}
	}
}
