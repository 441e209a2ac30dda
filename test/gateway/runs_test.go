package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// These runs are shaped like public bug reports against other gateways and loop detectors.
func TestReportedRunsGetTheRightVerdict(t *testing.T) {
	t.Parallel()
	if os.Getenv("DOOMSTOP_TESTDATA") == "" {
		t.Skip("DOOMSTOP_TESTDATA is not set")
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(os.Getenv("DOOMSTOP_TESTDATA"), "reports", "wire", name))
		rig.Must(t, err)
		return string(text)
	}
	s := newStage(t, perKey(1000))
	for line := range strings.Lines(read("expected.jsonl")) {
		c := gjson.Parse(line)
		if c.Get("kind").Str != "run" {
			continue
		}
		t.Run(c.Get("name").Str, func(t *testing.T) {
			// The cases share a gateway, so each gets call ids and a session of its own.
			file := gjson.Parse(strings.ReplaceAll(read(c.Get("file").Str), `"call_6201`, `"call_`+randomID(t.Name())))
			run := playedRun{path: c.Get("path").Str, request: file.Get("request").Raw, givesUp: file.Get("gives_up").Raw}
			for header, value := range c.Get("headers").ForEach {
				run.headers = append(run.headers, header.Str, value.Str+t.Name())
			}
			for _, step := range file.Get("steps").Array() {
				played := playedStep{answer: step.Get("answer").Raw, gets: step.Get("gets").Str}
				for _, entry := range step.Get("adds").Array() {
					played.adds = append(played.adds, entry.Raw)
				}
				run.steps = append(run.steps, played)
			}
			at := s.play(t, run, "a", s.gateways[0])
			if (at == 0) != c.Get("quiet").Bool() || at > int(c.Get("acts_by").Int()) {
				t.Errorf("interrupted at step %d. %s", at, c.Get("why").Str)
			}
		})
	}
}

func randomID(from ...any) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, from...)))
}

const chatUsage = `"usage":{"prompt_tokens":100,"completion_tokens":30}`

func chatAnswer(message string) string {
	return `{"body":{"id":"r-SERIAL","model":"gpt-4.1","choices":[{"message":` + message + `,"finish_reason":"stop"}],` + chatUsage + `}}`
}

func chatStream(deltas ...string) string {
	var chunks []string
	for _, delta := range deltas {
		chunks = append(chunks, `{"id":"r-SERIAL","model":"gpt-4.1","choices":[{"index":0,"delta":`+delta+`}]}`)
	}
	return `{"events":[` + strings.Join(chunks, ",") + `,{"choices":[{"delta":{},"finish_reason":"stop"}],` + chatUsage + `},"[DONE]"]}`
}

func said(role, text string) string { return fmt.Sprintf(`{"role":%q,"content":%q}`, role, text) }

func chatRun(prompt string, stream bool) playedRun {
	run := playedRun{path: "/v1/chat/completions", givesUp: chatAnswer(said("assistant", "I give up."))}
	if stream {
		run.givesUp = chatStream(said("assistant", "I give up."))
	}
	run.request = fmt.Sprintf(`{"model":"gpt-4.1","max_tokens":100,"stream":%t,"messages":[%s]}`, stream, said("user", prompt))
	return run
}

// A habit is one way in which a provider and an agent write the same run.
type habit struct {
	// ids are "random", "empty", "numbered" afresh in each reply, or all the "same".
	ids string
	// fragments is "" for a whole reply. In a stream the calls are "plain", have "new ids" on each
	// fragment, have their "names" on each, or all have "index 0".
	fragments string
	// renames is set for an agent that gives the calls ids of its own.
	renames bool
	// shows is where the outcome is: in the "result", in an "image" or a "text" after it, in a part
	// of a "new type" after it, or in a "new role" of message.
	shows    string
	parallel bool
	named    bool
}

func drawHabit(random *rand.Rand) habit {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	return habit{
		ids:       pick("random", "empty", "numbered", "same"),
		fragments: pick("", "plain", "new ids", "names", "index 0"),
		renames:   random.IntN(4) == 0,
		shows:     pick("result", "result", "image", "text", "new type", "new role"),
		parallel:  random.IntN(2) == 0,
		named:     random.IntN(2) == 0,
	}
}

// run makes the same calls at each step. outcome says what a step's calls show.
func (h habit) run(name string, steps int, outcome func(step int) string) playedRun {
	run := chatRun("Work on "+name, h.fragments != "")
	run.request = setRaw(run.request, "tools", `[{"type":"function","function":{"name":"look"}}]`)
	if h.named {
		run.headers = []string{"X-Session-Id", name}
	}
	places := []string{"left"}
	if h.parallel {
		places = append(places, "right")
	}
	for step := range steps {
		var written, kept, deltas, results []string
		for i, place := range places {
			id := map[string]string{"random": randomID(name, step, i), "numbered": fmt.Sprint("call_", i), "same": "call"}[h.ids]
			arguments := `{"at":{"side":"` + place + `"}}`
			const call = `{"id":%q,"type":"function","function":{"name":"look","arguments":%q}}`
			written = append(written, fmt.Sprintf(call, id, arguments))
			deltas = append(deltas, h.deltas(i, id, arguments)...)
			if h.renames {
				id = fmt.Sprint("own", step, "_", i)
			}
			kept = append(kept, fmt.Sprintf(call, id, arguments))
			results = append(results, h.result(id, place, outcome(step)))
		}
		played := playedStep{answer: chatStream(deltas...), gets: "look"}
		if h.fragments == "" {
			played.answer = chatAnswer(`{"role":"assistant","tool_calls":[` + strings.Join(written, ",") + `]}`)
		}
		played.adds = append([]string{`{"role":"assistant","tool_calls":[` + strings.Join(kept, ",") + `]}`}, results...)
		if part := h.partAfter(outcome(step)); part != "" {
			played.adds = append(played.adds, `{"role":"user","content":[`+part+`]}`)
		}
		run.steps = append(run.steps, played)
	}
	return run
}

func (h habit) deltas(index int, id, arguments string) []string {
	if h.fragments == "index 0" {
		index = 0
	}
	var deltas []string
	for n, piece := range []string{"", arguments[:6], arguments[6:]} {
		fragment := fmt.Sprintf(`{"index":%d,"function":{"arguments":%q}}`, index, piece)
		if n == 0 || h.fragments == "names" {
			fragment = setRaw(setRaw(fragment, "id", fmt.Sprintf("%q", id)), "function.name", `"look"`)
		} else if h.fragments == "new ids" {
			fragment = setRaw(fragment, "id", `"`+randomID(id, n)+`"`)
		}
		deltas = append(deltas, `{"tool_calls":[`+fragment+`]}`)
	}
	return deltas
}

func (h habit) result(id, place, outcome string) string {
	switch h.shows {
	case "result":
		return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%q}`, id, outcome+" on the "+place)
	case "new role":
		return fmt.Sprintf(`{"role":"observation","content":%q}`, outcome+" on the "+place)
	}
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":"(it follows)"}`, id)
}

func (h habit) partAfter(outcome string) string {
	return map[string]string{
		"image":    `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + randomID(outcome) + `"}}`,
		"text":     fmt.Sprintf(`{"type":"text","text":%q}`, outcome),
		"new type": fmt.Sprintf(`{"type":"hologram","scene":%q}`, outcome),
	}[h.shows]
}

func TestTheVerdictDoesNotDependOnHowARunIsWritten(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	eachSeed(80, func(seed int) {
		h := drawHabit(rand.New(rand.NewPCG(uint64(seed), 1)))
		page := func(step int) string { return fmt.Sprint("Page ", step) }
		for gateways := 1; gateways <= 2; gateways++ {
			if at := s.play(t, h.run(fmt.Sprint("healthy-", seed, gateways), 8, page), "a", s.gateways[:gateways]...); at != 0 {
				t.Errorf("%+v: a healthy run on %d gateways was interrupted at step %d", h, gateways, at)
			}
		}
		stuck := h.run(fmt.Sprint("stuck-", seed), 8, func(int) string { return page(1) })
		if at := s.play(t, stuck, "a", s.gateways[0]); at != 4 {
			t.Errorf("%+v: a stuck run was interrupted at step %d, want 4", h, at)
		}
	})
}

// eachSeed runs several at once, since each spends most of its time waiting for verdicts.
func eachSeed(seeds int, run func(seed int)) {
	var group errgroup.Group
	group.SetLimit(10)
	for seed := range seeds {
		group.Go(func() error {
			run(seed)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// Each gateway sees every other step of such a run.
func TestAnUnnamedRunOnTwoGateways(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	h := habit{ids: "numbered", shows: "result"}
	failing := func(int) string { return "Error: the test fails" }
	if at := s.play(t, h.run("stuck", 10, failing), "a", s.gateways...); at != 5 {
		t.Errorf("a stuck run was interrupted at step %d, want 5", at)
	}

	// An edit that the gateway did not see comes between each two failures of a test that it did.
	run := h.run("mending", 12, func(step int) string { return []string{failing(step), "Edited"}[step%2] })
	for i := 1; i < len(run.steps); i += 2 {
		run.steps[i].answer = strings.Replace(run.steps[i].answer, "left", fmt.Sprint("line ", i), 1)
		run.steps[i].adds[0] = strings.Replace(run.steps[i].adds[0], "left", fmt.Sprint("line ", i), 1)
	}
	rig.Equal(t, s.play(t, run, "a", s.gateways...), 0)
}

func (s *stage) stepsBySession(key string, want int) map[string]int {
	rig.Eventually(s.t, "all usage", func() bool { return len(s.events(key, events.Usage)) >= want })
	sessions := map[string]int{}
	for _, e := range s.events(key, events.Usage) {
		sessions[e.SessionID]++
		rig.Equal(s.t, e.Via, events.ViaGateway)
	}
	return sessions
}

func TestRunsOfOnePromptDoNotShareASession(t *testing.T) {
	t.Parallel()
	s := newStage(t, "max_cost_usd: 0.002\n") // which five steps reach
	run := habit{ids: "numbered", shows: "result"}.run("the same task", 3, func(step int) string { return fmt.Sprint("Page ", step) })
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			for range 11 {
				if at := s.play(t, run, "a", s.gateways[0]); at != 0 {
					t.Errorf("a run was interrupted at step %d", at)
				}
			}
		})
	}
	callers.Wait()
	sessions := s.stepsBySession("a", 330)
	rig.Equal(t, len(sessions), 110)
	for _, steps := range sessions {
		rig.Equal(t, steps, 3)
	}
}

// textRun is a run with no tool call, whose replies and messages say what the functions give.
func textRun(prompt string, steps int, reply, message func(step int) string) playedRun {
	run := chatRun(prompt, false)
	for step := range steps {
		words := said("assistant", reply(step))
		run.steps = append(run.steps, playedStep{answer: chatAnswer(words), adds: []string{words, said("user", message(step))}})
	}
	return run
}

func always(text string) func(int) string { return func(int) string { return text } }

func TestAPromptWithWorkedExamplesLeavesNoSession(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	for n := range 20 {
		run := textRun("", 1, always("positive"), always(""))
		examples := []string{said("user", "I like it."), said("assistant", "positive"), said("user", fmt.Sprint("Review ", n%4))}
		run.request = setRaw(run.request, "messages", "["+strings.Join(examples, ",")+"]")
		rig.Equal(t, s.play(t, run, "a", s.gateways[0]), 0)
	}
	rig.Equal(t, s.stepsBySession("a", 20)[events.Unattached+"a"], 20)
}

func TestARequestSentAgainAfterEachEmptyReply(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	for _, headers := range [][]string{nil, {"X-Session-Id", "named"}} {
		run := chatRun("Write the summary.", false)
		run.headers = headers
		run.steps = slices.Repeat([]playedStep{{answer: chatAnswer(said("assistant", ""))}}, 30)
		if s.play(t, run, "a", s.gateways[0]) == 0 {
			t.Errorf("with the headers %q, the run was never stopped", headers)
		}
		probe := run
		probe.request = strings.Replace(setRaw(run.request, "max_tokens", "1"), "summary", "probe", 1)
		if headers != nil {
			probe.headers = []string{"X-Session-Id", "probe"}
		}
		rig.Equal(t, s.play(t, probe, "a", s.gateways[0]), 0)
	}
}

func TestCallsThatTheProviderRunsAreJudged(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	paused := func(prompt string, result func(step int) string) playedRun {
		run := chatRun(prompt, false)
		run.path = "/v1/messages"
		for step := range 12 {
			content := fmt.Sprintf(`[{"type":"server_tool_use","id":"s%d","name":"web_search","input":{"query":"tides"}},`+
				`{"type":"web_search_tool_result","tool_use_id":"s%[1]d","content":%s}]`, step, result(step))
			run.steps = append(run.steps, playedStep{
				answer: `{"body":{"model":"gpt-4.1","stop_reason":"pause_turn","content":` + content + `,"usage":{"input_tokens":9,"output_tokens":9}}}`,
				adds:   []string{`{"role":"assistant","content":` + content + `}`},
			})
		}
		return run
	}
	// The first step has no session yet. Six more reach the stop, and then comes the final one.
	rig.Equal(t, s.play(t, paused("Fail.", always(`{"type":"web_search_tool_result_error"}`)), "a", s.gateways[0]), 9)
	rig.Equal(t, s.play(t, paused("Find.", func(step int) string { return fmt.Sprintf(`[{"title":"Tide %d"}]`, step) }), "a", s.gateways[0]), 0)
}
