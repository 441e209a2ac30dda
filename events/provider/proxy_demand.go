package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// Limits on what a request may ask for, far above any model's.
const (
	MaxOutputTokens = 1_000_000_000
	maxChoices      = 1024
	maxModels       = 64
	maxToolUses     = 10_000
)

// DefaultToolUses is how often a tool that the provider runs may be used for one reply, if the
// caller sets no limit.
const DefaultToolUses = 10

// A Demand is all that a request says about its price, but for the size of its prompt.
type Demand struct {
	// Models has the model and then its fallbacks. It is never empty.
	Models []string
	// Attempts is how many replies may be billed, where a provider bills one that it replaces.
	Attempts int64
	// Cap limits the output of each of the Choices, and is 0 if the caller set none.
	// FallbackCap is the largest cap that a fallback has of its own.
	Cap         int64
	FallbackCap int64
	Choices     int64
	// Predicted is output that may be billed beyond the cap.
	Predicted int64

	Tier      string
	Speed     string
	Region    string
	LongCache bool
	// MaxInputPrice and MaxOutputPrice, for a million tokens, exclude dearer endpoints. They
	// are 0 unless the caller set both.
	MaxInputPrice  events.Money
	MaxOutputPrice events.Money

	// AgentTools is set if the model is offered a tool that the agent runs.
	AgentTools bool
	// ToolUses is how often the provider may run a tool of its own.
	ToolUses int64
	// Rereads is how often the provider may bill the prompt again within the reply.
	Rereads int64
	// OpenEnded is set if the provider adds input that nothing in the request limits.
	OpenEnded bool

	// Unmeterable names something whose cost no reply would show.
	Unmeterable string
	// Unbounded names something whose cost has no known limit.
	Unbounded string
	// Router is a model's name under which the provider chooses the model.
	Router string
}

func (r *Request) measure() error {
	d := &r.Demand
	d.Attempts = 1
	d.Tier = r.Field("service_tier").Str
	d.Speed = r.Field("speed").Str
	d.Region = r.Field("inference_geo").Str
	// A marker can stand on any block, so the whole body is searched.
	d.LongCache = strings.Contains(r.body, `"1h"`) || r.Field("prompt_cache_options").Get("ttl").Str == "12h"
	if r.Field("model").Str != "" || !r.Field("models").Get("0").Exists() {
		d.Models = []string{r.Field("model").Str}
	}
	r.addModels(r.Field("models"))
	if err := r.readCounts(); err != nil {
		return err
	}
	r.API.measure(r)
	r.measureRouting()

	if len(d.Models) > maxModels {
		return fmt.Errorf("a request may name at most %d models", maxModels)
	}
	for _, name := range d.Models {
		if len(name) > events.MaxIdentifier {
			return fmt.Errorf("a model's name is %d bytes and the limit is %d", len(name), events.MaxIdentifier)
		}
	}
	storedPrompt := r.API == Responses{} && r.Field("prompt").Exists()
	if len(r.History) == 0 && r.Continues == "" && !storedPrompt {
		return errors.New(r.API.Route().HistoryField + " must hold at least one message")
	}
	return nil
}

// addModels reads a list of names, or of objects that each name a model.
func (r *Request) addModels(list gjson.Result) {
	for _, entry := range list.ForEach {
		if len(r.Demand.Models) > maxModels {
			return
		}
		r.Demand.Models = append(r.Demand.Models, cmp.Or(entry.Str, entry.Get("model").Str))
	}
}

func (r *Request) readCounts() error {
	for _, name := range r.API.Route().CapFields {
		tokens, err := r.wholeNumber(name, MaxOutputTokens)
		if err != nil {
			return err
		}
		r.Demand.Cap = max(r.Demand.Cap, tokens)
	}
	choices, err := r.wholeNumber("n", maxChoices)
	r.Demand.Choices = max(choices, 1)
	return err
}

// wholeNumber refuses 0 and -1, which some servers read as "no limit".
func (r *Request) wholeNumber(name string, limit int64) (int64, error) {
	value := r.Field(name)
	if !value.Exists() {
		return 0, nil
	}
	n := value.Num
	if value.Type != gjson.Number || n < 1 || n > float64(limit) || n != float64(int64(n)) {
		return 0, fmt.Errorf("%s must be a whole number from 1 to %d", name, limit)
	}
	return int64(n), nil
}

// measureRouting reads the ways in which OpenRouter, in any of its APIs, lets a request cost
// more than its model's list price.
func (r *Request) measureRouting() {
	d := &r.Demand
	for _, name := range d.Models {
		switch {
		case strings.Contains(name, "@preset/"):
			d.Unbounded = "a preset"
		case strings.HasPrefix(name, "openrouter/fusion"):
			d.Unbounded = "the router " + name
		case strings.HasPrefix(name, "~"), strings.HasPrefix(name, "openrouter/") && name != "openrouter/free":
			d.Router = name
		}
		if strings.Contains(name, ":nitro") {
			d.Tier = "priority"
		}
		if strings.Contains(name, ":online") {
			d.addOpenSearch()
		}
	}
	if r.Field("preset").Exists() {
		d.Unbounded = "a preset"
	}
	for _, plugin := range r.Field("plugins").ForEach {
		switch plugin.Get("id").Str {
		case "web":
			d.addOpenSearch()
		case "fusion":
			d.Unbounded = "the plugin fusion"
		}
	}

	routing := r.Field("provider")
	endpoints := routing.Get("only").Raw + routing.Get("order").Raw
	if strings.Contains(endpoints, "/priority") || strings.Contains(endpoints, "/fast") {
		d.Tier = "priority"
	}
	input, inputErr := events.ParseMoney(routing.Get("max_price.prompt").String())
	output, outputErr := events.ParseMoney(routing.Get("max_price.completion").String())
	if inputErr == nil && outputErr == nil && input > 0 && output > 0 {
		d.MaxInputPrice = input
		d.MaxOutputPrice = output
	}
}

// addOpenSearch allows for a search whose results may fill the context.
func (d *Demand) addOpenSearch() {
	d.OpenEnded = true
	d.ToolUses = max(d.ToolUses, DefaultToolUses)
}

// addTool notes a tool of some type, and reports whether the provider runs it.
func (d *Demand) addTool(kind string) (upstream bool) {
	agentKinds := [...]string{
		"function", "custom", "namespace", "local_shell", "shell", "apply_patch", "computer", "bash_", "text_editor_", "memory_",
	}
	switch {
	case kind == "" || kind == "tool_search" || opensWithAny(kind, agentKinds[:]):
		d.AgentTools = true
		return false
	case strings.HasPrefix(kind, "mcp"), strings.Contains(kind, "web_fetch"):
		d.OpenEnded = true // one result may be of any size
	case strings.Contains(kind, "image_generation"):
		d.Unmeterable = "the tool " + kind
	case strings.HasPrefix(kind, "code_"): // billed by the container or the hour
		d.Unbounded = "the tool " + kind
	case strings.Contains(kind, "advisor"), strings.Contains(kind, "subagent"), strings.Contains(kind, "fusion"):
		d.Unbounded = "the tool " + kind // it asks another model, outside the cap
	}
	return true
}

// usesAllowed reads the caller's limit on the uses of a provider's tool.
func usesAllowed(limit gjson.Result) int64 {
	if limit.Int() < 1 {
		return DefaultToolUses
	}
	return min(limit.Int(), maxToolUses)
}
