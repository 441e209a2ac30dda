package ways_test

import (
	"compress/gzip"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

// Every request holds the whole history, so a run's cost grows with the square of its steps.
const longestRun = 40

// sampleCorpus returns, from each file, as many runs that succeeded in peace as there are rounds, and as
// many that are interrupted, where it has them.
func sampleCorpus(t *testing.T, rounds int) (runs []run) {
	files := outside.Corpus(t)
	more, _ := filepath.Glob(outside.Path(t, "corpus/*/*.jsonl.gz"))
	for _, file := range append(files, more...) {
		sessions := linesOf(t, file)
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(sessions), func(a, b int) { sessions[a], sessions[b] = sessions[b], sessions[a] })
		wanted := map[bool]int{true: rounds, false: rounds} // by whether it is healthy
		for _, session := range sessions[:min(len(sessions), 20*rounds)] {
			r := readSession(gjson.Parse(session))
			quiet := judge(t, r, quick) == verdict{}
			r.healthy = quiet && gjson.Get(session, "success").Bool()
			if len(r.steps) > 2 && (r.healthy || !quiet) && wanted[r.healthy] > 0 {
				wanted[r.healthy]--
				runs = append(runs, r)
			}
		}
	}
	return runs
}

func linesOf(t *testing.T, path string) []string {
	file, err := os.Open(path)
	rig.Must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	rig.Must(t, err)
	text, err := io.ReadAll(unzipped)
	rig.Must(t, err)
	return slices.Collect(strings.Lines(string(text)))
}

// readSession returns a session for as long as it is a history that every API could hold.
func readSession(session gjson.Result) run {
	r := run{name: session.Get("id").Str}
	messages := session.Get("messages").Array()
	var prompt string
	for i, m := range messages {
		expectsPrompt := len(r.steps) == 0 || len(r.steps[len(r.steps)-1].calls) == 0
		if m.Get("role").Str == "user" && expectsPrompt {
			prompt = strings.TrimSpace(prompt + "\n" + m.Get("content").Str)
		}
		if m.Get("role").Str != "assistant" || len(r.steps) == 0 && prompt == "" {
			continue
		}
		s, whole := readStep(m, messages[i+1:])
		s.prompt = prompt
		s.source = string(provider.UserMessage(prompt).Prompt)
		if len(r.steps) == 0 {
			s.source = string(events.Human)
		}
		if !whole || expectsPrompt && (prompt == "" || s.source == "") || len(r.steps) == longestRun {
			break
		}
		r.steps = append(r.steps, s)
		prompt = ""
	}
	return r
}

func readStep(reply gjson.Result, after []gjson.Result) (s step, whole bool) {
	s.text = strings.TrimSpace(reply.Get("content").Str)
	for i, asked := range reply.Get("tool_calls").Array() {
		if i >= len(after) || after[i].Get("role").Str != "tool" {
			return s, false
		}
		c := call{tool: asked.Get("function.name").Str, arguments: asked.Get("function.arguments").String()}
		if !gjson.Valid(c.arguments) || !gjson.Parse(c.arguments).IsObject() {
			c.arguments = encode(object{"input": c.arguments})
		}
		answer := slices.IndexFunc(after, func(m gjson.Result) bool { return m.Get("tool_call_id").Str == asked.Get("id").Str })
		if answer < 0 {
			return s, false
		}
		result := provider.ReadResult(after[answer].Get("content"), provider.Unflagged)
		c.output = gjson.ParseBytes(result.Output).String()
		c.failed = result.Failed
		s.calls = append(s.calls, c)
	}
	return s, s.text != "" || len(s.calls) > 0
}
