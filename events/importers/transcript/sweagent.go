package transcript

import (
	"cmp"
	"iter"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// sweAgent reads the trajectories of SWE-agent and of mini-swe-agent. Their models may write an
// action as text, and then get its result as a user's message.
type sweAgent struct{}

func (sweAgent) recognises(d document) bool {
	return isMini(d) || d.get("trajectory").Get("0.action").Type == gjson.String
}

func isMini(d document) bool {
	marked := strings.HasPrefix(d.word("trajectory_format"), "mini-swe-agent") || d.get("info").Get("model_stats").Exists()
	return marked && d.get("messages").IsArray()
}

func (sweAgent) endFile(*Reader) error { return nil }

func (sweAgent) read(r *Reader, d document) error {
	info := documentOf(d.get("info"))
	stats := documentOf(info.get("model_stats"))
	cost, err := reportedCost("instance_cost", stats.get("instance_cost"))
	if err != nil {
		return err
	}
	// SWE-agent keeps its settings as an object, or as a string that holds one.
	settings := gjson.Parse(d.get("replay_config").String())
	messages := chat{model: cmp.Or(wordOf(info.get("config").Get("model.model_name")), wordOf(settings.Get("agent.model.name")))}
	c := conversation{
		session: d.word("session_id"), tenant: d.word("tenant"), keyID: d.word("key_id"),
		each: messages.each, cost: cost, finished: true, callsInText: true,
	}
	if stats.get("tokens_sent").Int() > 0 {
		c.total = &events.Event{Model: messages.model, InputTokens: stats.get("tokens_sent").Int(), OutputTokens: stats.get("tokens_received").Int()}
	}
	switch {
	case isMini(d):
		messages.history = ownMessages(d.get("messages"))
		messages.findCalls = miniActions(info.get("config"))
	case hasNativeCalls(d.get("history")):
		messages.history = ownMessages(d.get("history"))
	default:
		c.labelled = true
		c.each = func(visit func(*entry) error) error { return eachAction(d.get("trajectory"), messages.model, visit) }
	}
	r.item.Label = Label{Source: d.word("source"), Success: d.flag("success")}
	return c.play(r)
}

// ownMessages leaves out the demonstrations before a run, and the note of how it ended.
func ownMessages(history gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		for message := range entriesOf(history) {
			isOwn := !message.Get("is_demo").Bool() && message.Get("role").Str != "exit"
			if isOwn && !yield(message) {
				return
			}
		}
	}
}

func hasNativeCalls(history gjson.Result) bool {
	for message := range ownMessages(history) {
		if message.Get("tool_calls.0").Exists() {
			return true
		}
	}
	return false
}

// eachAction reads SWE-agent's list of steps, whose observations have none of a prompt's framing.
func eachAction(trajectory gjson.Result, model string, visit func(*entry) error) error {
	err := visit(&entry{Message: provider.Message{Role: provider.UserRole, Prompt: events.Human}})
	for raw := range entriesOf(trajectory) {
		if err != nil {
			break
		}
		step := documentOf(raw)
		reply := provider.Message{Role: provider.ModelRole, Text: step.get("thought", "response").Str}
		answer := provider.Message{Role: provider.UserRole, Prompt: events.Unknown, Text: step.get("observation").Str}
		if action := strings.TrimSpace(step.get("action").Str); action != "" {
			reply.Calls = []provider.ToolCall{shellCall(action)}
			answer = resultsOf(provider.ReadResult(step.get("observation"), provider.Unflagged))
		}
		err = visit(&entry{Message: reply, newStep: true, model: model})
		if err == nil {
			err = visit(&entry{Message: answer})
		}
	}
	return err
}

func resultsOf(results ...provider.ToolResult) provider.Message {
	return provider.Message{Role: provider.ToolRole, Results: results}
}

func shellCall(command string) provider.ToolCall {
	return provider.ToolCall{Tool: "bash", Arguments: jsontext.Value(`{"command":` + string(quote(command)) + `}`)}
}

// miniActions finds actions as mini-swe-agent did. It runs a reply's action if there is just one.
func miniActions(config gjson.Result) func(*provider.Message) {
	own := cmp.Or(config.Get("agent.action_regex").Str, config.Get("model.action_regex").Str)
	pattern, err := regexp.Compile("(?s)" + own)
	if err != nil || pattern.NumSubexp() != 1 {
		pattern = regexp.MustCompile("(?s)```(?:bash|mswea_bash_command)\\s*\\n(.*?)\\n```")
	}
	return func(reply *provider.Message) {
		if found := pattern.FindAllStringSubmatch(reply.Text, 2); len(found) == 1 {
			reply.Calls = []provider.ToolCall{shellCall(strings.TrimSpace(found[0][1]))}
			reply.Text = strings.TrimSpace(strings.Replace(reply.Text, found[0][0], "", 1))
		}
	}
}
