package provider

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

func (Messages) measure(r *Request) {
	d := &r.Demand
	r.Continues = r.Field("thread").Get("previous_message_id").Str
	for _, tool := range r.Field("tools").ForEach {
		if d.addTool(tool.Get("type").Str) {
			d.ToolUses += usesAllowed(tool.Get("max_uses"))
		}
	}
	if r.Field("mcp_servers").Get("0").Exists() {
		d.addOpenSearch()
	}
	d.ToolUses = min(d.ToolUses, maxToolUses)
	d.Rereads = d.ToolUses // the model reads the whole prompt again after each use

	if strings.Contains(r.Field("context_management").Raw, `"compact_`) {
		d.Attempts++ // the summary is a reply of its own
	}
	fallbacks := r.Field("fallbacks")
	if fallbacks.Type == gjson.String {
		d.Unbounded = "fallbacks that the provider chooses"
		return
	}
	r.addModels(fallbacks)
	for _, fallback := range fallbacks.ForEach {
		d.Attempts = min(d.Attempts+1, maxModels)
		d.FallbackCap = min(max(d.FallbackCap, fallback.Get("max_tokens").Int()), MaxOutputTokens)
		if fallback.Get("speed").Str == "fast" {
			d.Speed = "fast"
		}
	}
}

func (Messages) limitToolUses(a *Ask) {
	tools := a.request.Field("tools").Raw
	for i, tool := range a.request.Field("tools").Array() {
		if strings.HasPrefix(tool.Get("type").Str, "web_") && tool.Get("max_uses").Int() < 1 {
			tools = withRaw(tools, strconv.Itoa(i)+".max_uses", strconv.Itoa(DefaultToolUses))
		}
	}
	a.set("tools", tools)
}
