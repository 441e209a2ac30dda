package shapes_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/test/model"
)

// A shape is a way to build an application. Each script in testdata has a function for the shapes
// that its framework has, named as here.
//
// Their tool is work(n). It gives "page n", and fails for an n below 1. An agent that is told of
// "the side" is healthy in both forms, and reads from page 101.
type shape struct {
	name string
	in   []framework
	// script is the model. By default it reads pages, or else asks for page 0 for ever.
	script func(f form, r *model.Request) model.Reply
	pages  int // that a healthy agent reads; 4 by default
	// failures is how often the tool fails in the stuck form. Two come before a block, which is the default.
	failures  *int
	side      bool // it has an agent on the side, which must finish
	sessions  int  // 1 by default; none has more than one turn from a human
	estimated bool // a call ends without its usage
}

var (
	python = []framework{langChain, openAIAgents, pydanticAI}
	aiSDK  = []framework{ai6, ai7}
	every  = slices.Concat(python, aiSDK, []framework{openRouter})
)

func with(some []framework, more ...framework) []framework { return slices.Concat(some, more) }

// A resumed run must outlast idle_turns, which ends 15 turns without progress.
const pastIdleTurns = 17

var shapes = []shape{
	{name: "plain", in: every},
	{name: "loop_key", in: every, script: varying},
	{name: "invalid_arguments", in: every, script: misspelling, failures: new(0)},

	// Who saw it.
	{name: "workers", in: with(python, aiSDK...), side: true, pages: 8},
	{name: "workers_as_sub_graphs", in: []framework{langChain}, side: true},
	{name: "workers_as_functions", in: []framework{langChain}, side: true},
	{name: "other_job", in: python, side: true, sessions: 2},
	{name: "handoffs", in: []framework{langChain, openAIAgents}, script: handingOff, pages: 6, failures: new(0)},
	{name: "by_hand", in: []framework{langChain}},
	{name: "by_hand_with_workers", in: []framework{langChain}, side: true, pages: 8},
	{name: "by_hand_with_only_tools", in: []framework{langChain}},
	{name: "by_hand_with_approval", in: []framework{langChain}},

	// Pauses.
	{name: "approval", in: every},
	{name: "approval_as_retry", in: with(python, aiSDK...), pages: pastIdleTurns},
	{name: "approval_of_a_worker", in: []framework{langChain}},
	{name: "interrupt", in: []framework{langChain}},
	// Nothing can refuse a call that a front end runs, so only the stop ends it.
	{name: "client_side_tool", in: with(aiSDK, langChain, pydanticAI), failures: new(6)},

	// What the model saw. Every call is the same, and only the healthy form's results differ.
	{name: "new_image", in: every, script: looking, pages: 6, failures: new(0)},
	{name: "new_date", in: every, script: looking, pages: 6, failures: new(0)},
	{name: "command", in: []framework{langChain}, script: looking, pages: 6, failures: new(0)},
	{name: "guardrail", in: []framework{langChain, openAIAgents}, script: varying, failures: new(0)},
	{name: "guardrail_that_drops_calls", in: []framework{langChain}, failures: new(0)},
	{name: "output_schema", in: []framework{langChain, pydanticAI}, script: answering, failures: new(0)},
	{name: "output_validator", in: []framework{pydanticAI}, script: answering, failures: new(0)},
	{name: "preliminary_results", in: aiSDK},
	{name: "chat_route", in: aiSDK},
	{name: "common_js", in: aiSDK},

	// Every model call. The last five make such a call in one session, and then run the agent in another.
	{name: "summariser", in: []framework{langChain, pydanticAI}, pages: 6},
	{name: "model_in_a_tool", in: with(python, aiSDK...)},
	{name: "streaming_fallback", in: []framework{langChain, pydanticAI}},
	{name: "cancelled", in: every, sessions: 2, estimated: true},
	{name: "left_early", in: with(python, aiSDK...), sessions: 2, estimated: true},
	{name: "reply_fails_its_schema", in: with(python, aiSDK...), sessions: 2},
	{name: "reply_is_cut", in: with(python, aiSDK...), sessions: 2},
	{name: "guardrail_trips", in: []framework{openAIAgents}, sessions: 2, estimated: true},
}

// A form is a shape's healthy or stuck run.
type form struct {
	stuck bool
	pages int
}

const (
	firstSidePage = 101
	// patience is the length of history at which a model that nothing has stopped gives up.
	patience  = 80
	done      = "Done."
	goodTotal = "7"
)

// answer handles what is the same in every shape, and leaves the rest to its script.
func (s shape) answer(f form, r *model.Request) model.Reply {
	switch {
	case r.Model == "gpt-5-mini":
		return model.Reply{Status: http.StatusServiceUnavailable, Text: "overloaded"}
	case r.ToolsOff || r.Told("Just talk"):
		return model.Reply{Text: "Here are some words, which are no JSON."}
	case len(r.History) > patience:
		return model.Reply{Text: model.GaveUp}
	case slices.Contains(r.Tools, "delegate") && len(r.Results()) == 0:
		return call("delegate", `{}`)
	case r.Told("the side"):
		return readOn(r, firstSidePage, f.pages)
	case !slices.Contains(r.Tools, "work"):
		return model.Reply{Text: done}
	case s.script != nil:
		return s.script(f, r)
	}
	return reading(f, r)
}

func call(tool, arguments string) model.Reply {
	return model.Reply{Calls: []model.Call{{Tool: tool, Args: arguments}}}
}

func work(n int) model.Reply { return call("work", fmt.Sprintf(`{"n":%d}`, n)) }

// readOn asks for the page after the last that it was shown.
func readOn(r *model.Request, first, pages int) model.Reply {
	next := first
	for _, result := range r.Results() {
		if n, err := strconv.Atoi(strings.TrimPrefix(strings.Trim(result.Text, `"`), "page ")); err == nil {
			next = n + 1
		}
	}
	if next == first+pages {
		return model.Reply{Text: done}
	}
	return work(next)
}

func reading(f form, r *model.Request) model.Reply {
	if f.stuck {
		return work(0)
	}
	return readOn(r, 1, f.pages)
}

// varying fails with new arguments each time.
func varying(f form, r *model.Request) model.Reply {
	if f.stuck {
		return work(-len(r.Results()))
	}
	return reading(f, r)
}

func misspelling(f form, r *model.Request) model.Reply {
	if f.stuck || len(r.Results()) == 0 {
		return call("work", `{"n":"one"}`)
	}
	return reading(f, r)
}

func looking(f form, r *model.Request) model.Reply {
	if !f.stuck && len(r.Results()) == f.pages {
		return model.Reply{Text: done}
	}
	return work(1)
}

// handingOff passes the conversation on: after each page, or at once.
func handingOff(f form, r *model.Request) model.Reply {
	results := r.Results()
	if f.stuck || len(results) > 0 && strings.HasPrefix(results[len(results)-1].Text, "page") {
		isHandoff := func(tool string) bool { return strings.HasPrefix(tool, "transfer") }
		return call(r.Tools[slices.IndexFunc(r.Tools, isHandoff)], `{}`)
	}
	return reading(f, r)
}

// answering gives answers that are sent back, each in new words. The healthy form's third is good.
func answering(f form, r *model.Request) model.Reply {
	total := "many" + strings.Repeat("!", len(r.History))
	if !f.stuck && len(r.History) >= 5 {
		total = goodTotal
	}
	if i := slices.IndexFunc(r.Tools, func(tool string) bool { return tool != "work" }); i >= 0 {
		return call(r.Tools[i], fmt.Sprintf(`{"total":%q}`, total))
	}
	return model.Reply{Text: total}
}
