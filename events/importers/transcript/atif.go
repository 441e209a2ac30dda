package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxNesting is how deep trajectories may lie within each other. Each level is searched again.
const maxNesting = 8

// atif reads the Agent Trajectory Interchange Format, which Harbor writes for every agent that it runs.
type atif struct{}

func (atif) recognises(d document) bool {
	return strings.HasPrefix(d.word("schema_version"), "ATIF") && d.has("steps")
}

func (atif) endFile(*Reader) error { return nil }

func (atif) read(r *Reader, d document) error {
	final := documentOf(d.get("final_metrics"))
	cost, err := reportedCost("total_cost_usd", final.get("total_cost_usd"))
	if err != nil {
		return err
	}
	c := conversation{
		session:  d.word("session_id", "trajectory_id"),
		each:     func(visit func(*entry) error) error { return atifTrajectory{visit: visit}.each(d) },
		total:    atifUsage(final, "total_", wordOf(d.get("agent").Get("model_name"))),
		cost:     cost,
		finished: true,
		labelled: true,
	}
	return c.play(r)
}

// atifUsage reads a step's metrics, or the final ones, whose names have a prefix.
func atifUsage(metrics document, prefix, model string) *events.Event {
	extra := documentOf(metrics.get("extra"))
	usage := &events.Event{
		Model:                model,
		InputTokens:          metrics.get(prefix + "prompt_tokens").Int(),
		OutputTokens:         metrics.get(prefix + "completion_tokens").Int(),
		CacheReadTokens:      metrics.get(prefix + "cached_tokens").Int(),
		CacheWriteTokens:     extra.get(prefix+"cache_creation_input_tokens", prefix+"cache_write_input_tokens").Int(),
		CacheWriteLongTokens: extra.get("cache_creation").Get("ephemeral_1h_input_tokens").Int(),
		WebSearches:          extra.get("server_tool_use").Get("web_search_requests").Int(),
		ServiceTier:          extra.word("service_tier"),
		Speed:                extra.word("speed"),
	}
	// The format says that the prompt includes the cache, but some writers leave it out.
	if cached := usage.CacheReadTokens + usage.CacheWriteTokens; usage.InputTokens < cached {
		usage.InputTokens += cached
	}
	if usage.InputTokens == 0 && usage.OutputTokens == 0 {
		return nil
	}
	return usage
}

// atifTrajectory is the root's steps, or those of a sub-agent that it holds.
type atifTrajectory struct {
	visit        func(*entry) error
	agent, model string
	depth        int
}

func (t atifTrajectory) each(d document) error {
	if t.depth > maxNesting {
		return Refuse(fmt.Errorf("subagent_trajectories are nested deeper than the limit of %d", maxNesting))
	}
	t.model = cmp.Or(wordOf(d.get("agent").Get("model_name")), t.model)
	children := map[string]string{}
	for child := range entriesOf(d.get("subagent_trajectories")) {
		if child.Get("steps.0").Exists() {
			children[atifName(child)] = child.Raw
		}
	}
	// A sub-agent's steps go between the call that refers to it and that call's result.
	readChild := func(name string) error {
		child, waits := children[name]
		if !waits {
			return nil
		}
		delete(children, name)
		return atifTrajectory{visit: t.visit, agent: name, model: t.model, depth: t.depth + 1}.each(documentOf(gjson.Parse(child)))
	}

	number := 0
	for step := range entriesOf(d.get("steps")) {
		number++
		if err := t.step(documentOf(step), readChild); err != nil {
			return inMessage(number, err)
		}
	}
	for child := range entriesOf(d.get("subagent_trajectories")) {
		if err := readChild(atifName(child)); err != nil {
			return err
		}
	}
	return nil
}

func atifName(trajectory gjson.Result) string {
	return cmp.Or(wordOf(trajectory.Get("trajectory_id")), wordOf(trajectory.Get("session_id")), "sub-agent")
}

func (t atifTrajectory) step(step document, readChild func(name string) error) error {
	at, err := timeOf(step.get("timestamp"))
	if err != nil {
		return err
	}
	extra := documentOf(step.get("extra"))
	e := entry{agent: t.agent, at: at}
	if extra.get("is_sidechain").Bool() {
		e.agent = cmp.Or(t.agent, extra.word("agent_id"), "sidechain")
	}
	switch source := step.word("source"); {
	case step.get("is_copied_context").Bool(): // history that a summary spared, and an earlier file has
		e.Message = provider.Message{Role: provider.SystemRole, Compaction: true}
		return t.visit(&e)
	case source == "system":
		e.Message = provider.Message{Role: provider.SystemRole, Compaction: extra.has("context_management")}
	case source == "user":
		e.Message = provider.ReadContent(provider.UserRole, step.get("message"))
	case source == "agent":
		err = t.readReply(&e, step)
	default:
		err = Refuse(fmt.Errorf("source %.40q is not system, user or agent", source))
	}
	if err == nil {
		err = t.visit(&e)
	}
	results := step.get("observation").Get("results")
	for result := range entriesOf(results) {
		for child := range entriesOf(result.Get("subagent_trajectory_ref")) {
			if err == nil {
				err = readChild(atifName(child))
			}
		}
	}
	if err != nil || !e.newStep || !results.Get("0").Exists() {
		return err
	}
	return t.visit(&entry{agent: e.agent, Message: atifResults(results, e.Calls, extra)})
}

func (t atifTrajectory) readReply(e *entry, step document) error {
	e.Message = provider.ReadContent(provider.ModelRole, step.get("message"))
	e.newStep = true
	e.model = cmp.Or(step.word("model_name"), t.model)
	for raw := range entriesOf(step.get("tool_calls")) {
		if len(e.Calls) == maxOpenCalls {
			return Refuse(errors.New("the step has more calls than the limit of 1,024"))
		}
		call := documentOf(raw)
		e.Calls = append(e.Calls, provider.ToolCall{ID: call.word("tool_call_id"), Tool: call.word("function_name"), Arguments: rawOf(call.get("arguments"))})
	}

	metrics := documentOf(step.get("metrics"))
	cost, err := reportedCost("cost_usd", metrics.get("cost_usd"))
	e.usage = atifUsage(metrics, "", e.model)
	if cost != nil {
		e.usage = cmp.Or(e.usage, &events.Event{Model: e.model})
		e.usage.Cost = cost
	}
	if calls := step.get("llm_call_count").Int(); calls > 1 && e.usage != nil {
		e.usage.Requests = calls
	}
	return err
}

// atifResults reads a step's observation. What names no call, such as a terminal's screen, is the
// outcome of every call that has no other, or else of an action in the reply's text.
func atifResults(observed gjson.Result, calls []provider.ToolCall, stepExtra document) provider.Message {
	var results []provider.ToolResult
	var unpaired []string
	answered := map[string]bool{}
	for raw := range entriesOf(observed) {
		flag := provider.Unflagged
		for _, mark := range [...]gjson.Result{raw.Get("extra.tool_result_is_error"), raw.Get("extra.is_error"), stepExtra.get("tool_result_is_error")} {
			if mark.Bool() {
				flag = provider.FlaggedFailed
			}
		}
		result := provider.ReadResult(raw.Get("content"), flag)
		result.CallID = wordOf(raw.Get("source_call_id"))
		switch {
		case result.CallID == "" && result.Output != nil:
			unpaired = append(unpaired, gjson.ParseBytes(result.Output).String())
		case result.CallID != "" && len(results) < maxOpenCalls:
			answered[result.CallID] = true
			results = append(results, result)
		}
	}
	if unpaired == nil {
		return resultsOf(results...)
	}
	shown := strings.Join(unpaired, "\n")
	if len(calls) == 0 {
		return provider.Message{Role: provider.UserRole, Prompt: events.Unknown, Text: shown}
	}
	shared := provider.TextResult(shown)
	for _, call := range calls {
		if !answered[call.ID] {
			shared.CallID = call.ID
			results = append(results, shared)
		}
	}
	return resultsOf(results...)
}
