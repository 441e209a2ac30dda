package provider

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

func (Responses) measure(r *Request) {
	d := &r.Demand
	if input := r.Field("input"); input.Type == gjson.String {
		r.History = []gjson.Result{gjson.Parse(`{"role":"user","content":` + input.Raw + `}`)}
	}
	r.Continues = cmp.Or(r.Field("previous_response_id").Str, r.Conversation())
	for _, tool := range r.Field("tools").ForEach {
		if d.addTool(tool.Get("type").Str) {
			d.ToolUses = usesAllowed(r.Field("max_tool_calls"))
		}
		if strings.HasPrefix(tool.Get("environment.type").Str, "container") {
			d.Unbounded = "a hosted shell"
		}
	}
	if r.Field("prompt").Exists() {
		d.Unbounded = "a stored prompt" // it may name its own model and tools
	}
	if r.Field("background").Bool() {
		d.Unmeterable = "a background response"
	}
}

func (Responses) limitToolUses(a *Ask) {
	a.set("max_tool_calls", strconv.FormatInt(a.request.Demand.ToolUses, 10))
}
