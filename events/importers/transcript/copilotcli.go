package transcript

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxModels is how many models of one run of Copilot CLI are told apart.
const maxModels = 64

// copilotCLI reads Copilot CLI's events. Its log may have a reply's output tokens, but the rest of the
// usage only in totals, when the program exits. So each run is charged at its end.
type copilotCLI struct {
	session, model string
	// run is what the log has shown of each model since the program last exited.
	run map[string]*copilotRun
	// totals are what it gave then.
	totals map[string]events.Event
	// latest is the track that had the last reply.
	latest *track
}

type copilotRun struct {
	// replies has their number and their output. reported is what an SDK's stream says they used.
	replies, reported events.Event
}

func (c *copilotCLI) recognises(d document) bool {
	if c.session != "" && d.word("type") == "result" { // the end of what it prints
		return true
	}
	subject, _, dotted := strings.Cut(d.word("type"), ".")
	known := c.session != "" || slices.Contains([]string{"session", "user", "assistant", "tool"}, subject)
	return dotted && known && d.get("data").IsObject()
}

func (c *copilotCLI) endFile(r *Reader) error {
	err := c.endRun(r, gjson.Result{})
	*c = copilotCLI{}
	return err
}

func (c *copilotCLI) read(r *Reader, d document) error {
	kind := d.word("type")
	data := documentOf(d.get("data"))
	if kind == "session.start" || c.session == "" {
		if err := c.endFile(r); err != nil {
			return err
		}
		c.session = data.word("sessionId")
		if c.session == "" && filepath.Base(filepath.Dir(filepath.Dir(r.file.name))) == "session-state" {
			c.session = filepath.Base(filepath.Dir(r.file.name))
		} else if c.session == "" {
			c.session = r.file.nextName()
		}
	}
	c.model = cmp.Or(data.word("selectedModel", "newModel"), c.model)
	t := r.trackOf(c.session, fitID(cmp.Or(d.word("agentId"), data.word("parentToolCallId"))))
	if err := t.setTime(r, d.get("timestamp")); err != nil {
		return err
	}
	// A fork copies events with their ids and times.
	if d.has("id") && !r.seen.add(hash(kind, d.word("id"), d.word("timestamp"), data.root.Raw)) {
		if kind == "session.shutdown" {
			c.noteTotals(data.get("modelMetrics"))
		}
		return nil
	}

	switch kind {
	case "user.message":
		return t.add(r, copilotPrompt(data))
	case "assistant.turn_start":
		t.Replying = false
	case "assistant.message":
		return c.readReply(r, t, data)
	case "assistant.usage":
		addTokens(&c.runOf(data.word("model")).reported, copilotUsage(data, 1), 1)
	case "tool.execution_complete":
		return t.add(r, copilotResult(data))
	case "session.compaction_complete":
		if data.get("success").Bool() {
			return t.compact(r)
		}
	case "session.resume":
		return c.endRun(r, gjson.Result{})
	case "session.shutdown":
		return c.endRun(r, data.get("modelMetrics"))
	}
	return nil
}

func copilotPrompt(data document) provider.Message {
	m := provider.UserMessage(data.get("content").Str)
	switch source := data.word("source"); {
	case m.Prompt != events.Human:
	case data.get("isAutopilotContinuation").Bool() || source == "autopilot":
		m.Prompt = events.Retry
	case strings.HasPrefix(source, "skill"): // instructions that a call has loaded
		m.Prompt = ""
	case source != "" && source != "user" && !strings.HasPrefix(source, "command"):
		m.Prompt = events.Agent
	}
	return m
}

func (c *copilotCLI) readReply(r *Reader, t *track, data document) error {
	run := c.runOf(data.word("model"))
	run.replies.OutputTokens += data.get("outputTokens").Int()
	c.latest = t
	request := data.word("apiCallId", "requestId")
	continues := data.get("chunkIndex").Int() > 0 || request != "" && request == t.Reply.RequestID
	if !continues || !t.Replying {
		if err := t.beginStep(r); err != nil {
			return err
		}
		t.Reply = reply{RequestID: request}
		run.replies.Requests++
		if err := t.freeStep(r, cmp.Or(data.word("model"), c.model)); err != nil {
			return err
		}
	}
	err := t.add(r, provider.Message{Role: provider.ModelRole, Text: data.get("content").Str})
	for raw := range entriesOf(data.get("toolRequests")) {
		if call := documentOf(raw); err == nil {
			err = t.call(r, provider.ToolCall{ID: call.word("toolCallId"), Tool: call.word("name"), Arguments: rawOf(call.get("arguments"))})
		}
	}
	return err
}

// copilotResult reads how a call ended. Its success is true for a command that failed.
func copilotResult(data document) provider.Message {
	if data.get("isUserRequested").Bool() {
		return provider.Message{Role: provider.SystemRole}
	}
	output := data.get("result").Get("content")
	flag := exitFlag(data.get("shellExecution").Get("exitCode"))
	if success := data.flag("success"); success != nil && !*success {
		flag = provider.FlaggedFailed
	}
	if !output.Exists() {
		output = data.get("error").Get("message")
	}
	if output.Type == gjson.String {
		output = gjson.ParseBytes(quote(withoutShellNumber(output.Str)))
	}
	result := provider.ReadResult(output, flag)
	result = withImages(result, data.get("result").Get("binaryResultsForLlm"))
	result.CallID = data.word("toolCallId")
	return resultsOf(result)
}

// withoutShellNumber drops the number of a shell that has ended, which is new for each command.
func withoutShellNumber(output string) string {
	start := strings.LastIndex(output, "<shellId: ")
	if start < 0 {
		return output
	}
	_, code, ended := strings.Cut(output[start:], " completed with ")
	if !ended {
		return output
	}
	return output[:start] + "<exited with " + code
}

func (c *copilotCLI) runOf(model string) *copilotRun {
	model = cmp.Or(model, c.model)
	if c.run == nil {
		c.run = map[string]*copilotRun{}
	}
	if c.run[model] == nil && len(c.run) >= maxModels {
		model = ""
	}
	if c.run[model] == nil {
		c.run[model] = &copilotRun{}
	}
	return c.run[model]
}

// copilotUsage reads figures whose input includes the cache, and whose output the reasoning.
func copilotUsage(figures document, requests int64) events.Event {
	return events.Event{
		InputTokens:      figures.get("inputTokens").Int(),
		OutputTokens:     figures.get("outputTokens").Int(),
		CacheReadTokens:  figures.get("cacheReadTokens").Int(),
		CacheWriteTokens: figures.get("cacheWriteTokens").Int(),
		Requests:         requests,
	}
}

func (c *copilotCLI) noteTotals(metrics gjson.Result) {
	c.totals = map[string]events.Event{}
	for model, figures := range documentOf(metrics).fields {
		c.totals[strings.Clone(model)] = copilotUsage(documentOf(figures.Get("usage")), figures.Get("requests.count").Int())
	}
}

// endRun charges a run: by the totals at its exit or, if it was cut off, by what it has shown.
func (c *copilotCLI) endRun(r *Reader, metrics gjson.Result) error {
	used := map[string]events.Event{}
	if earlier := c.totals; len(documentOf(metrics).fields) > 0 {
		c.noteTotals(metrics)
		maps.Copy(used, c.totals)
		if c.totalsInclude(earlier) {
			for model, total := range used {
				addTokens(&total, earlier[model], -1)
				used[model] = total
			}
		}
	} else {
		for model, run := range c.run {
			run.replies.Estimated = true
			used[model] = run.replies
			if run.reported.Requests > 0 {
				used[model] = run.reported
			}
		}
	}
	c.run = nil

	for _, model := range slices.Sorted(maps.Keys(used)) {
		usage := used[model]
		// A session with no figures at all has an unknown cost. One that lacks some must not look whole.
		counted := usage.InputTokens > 0 || usage.OutputTokens > 0 || usage.Requests > 0 && c.totals != nil
		if c.latest == nil || !counted {
			continue
		}
		usage.Model = model
		usage.ResponseID = hex(extend(c.latest.Chain, model))
		if err := c.latest.usage(r, usage); err != nil {
			return err
		}
	}
	return nil
}

// totalsInclude reports whether the totals carry on from those of an earlier exit. Some versions
// start again on a resume, and the number of replies in between tells which.
func (c *copilotCLI) totalsInclude(earlier map[string]events.Event) bool {
	var before, now, replies int64
	for model, old := range earlier {
		if !coversTokens(c.totals[model], old) {
			return false
		}
		before += old.Requests
	}
	for _, total := range c.totals {
		now += total.Requests
	}
	for _, run := range c.run {
		replies += run.replies.Requests
	}
	return now >= before+replies
}
