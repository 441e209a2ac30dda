package wire

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

const (
	// maxTools bounds the tools and plugins of a request, far above what any provider takes.
	maxTools       = 10_000
	maxHostedTools = 128
	// maxToolUses is more than any context window has room for.
	maxToolUses = 100_000
	// maxToolDepth reaches a tool in a namespace in a namespace.
	maxToolDepth = 2
	// inToolsField is the place of a tool that no entry of the history declares.
	inToolsField = -1
)

// HostedTools are the tools of a request that the provider runs, within one reply.
type HostedTools struct {
	// CapHoldsForEachCall is set if the output cap starts again after each use.
	CapHoldsForEachCall bool
	// SharedField is the field of the request that limits the uses of all its tools together,
	// or "" if the API has none.
	SharedField string
	// SharedUses is the caller's value of SharedField, or 0.
	SharedUses int64

	tools []hostedTool
}

type hostedTool struct {
	*profile.Tool
	declared string // its JSON
	entry    int    // of the history, or inToolsField
	// uses and size are the caller's limits, or 0.
	uses int64
	size int64
}

// ToolLimits are what the gateway sets where the caller has set no limit on hosted tools.
type ToolLimits struct {
	Uses         int64
	ResultTokens int64
}

// ToolWork is the most that hosted tools can do within one reply.
type ToolWork struct {
	// Fees is how many uses have a price of their own.
	Fees int64
	// Rounds is how often the model may be called again, with the whole prompt and one more result.
	Rounds       int64
	ResultTokens int64
	// FillsPrompt is set if even the first prompt may be of any size.
	FillsPrompt bool
}

func (r *Request) measureTools() {
	r.eachElement("tools", r.measureTool, func() {
		r.countTool()
		r.Demand.AgentTools = true
	})
	for _, plugin := range r.Field("plugins").ForEach {
		if !r.countTool() {
			return
		}
		r.addToolOfType("plugin:"+plugin.Get("id").Str, plugin, inToolsField)
	}
}

// measureTool reports whether the tool is plain: one that the agent runs, and that costs only its bytes.
func (r *Request) measureTool(tool gjson.Result) (plain bool) {
	if !r.countTool() {
		return false
	}
	d := &r.Demand
	hadAgentTools := d.AgentTools
	d.AgentTools = false
	before := r.effects
	r.API.MeasureTool(r, tool)
	plain = d.AgentTools && r.effects == before
	d.AgentTools = d.AgentTools || hadAgentTools
	return plain
}

// AddTool adds a tool of the field "tools" to the Demand, by the profile of its type.
func (r *Request) AddTool(kind string, declared gjson.Result) {
	r.addToolOfType(kind, declared, inToolsField)
}

// countTool reports whether one more tool is within the limit.
func (r *Request) countTool() bool {
	r.tools++
	return r.tools <= maxTools
}

// addTools takes a list of tools, or one.
func (r *Request) addTools(tools gjson.Result, entry, depth int) {
	switch {
	case tools.Type == gjson.Null:
	case depth > maxToolDepth:
		r.LacksBound("tools that are nested so deeply")
	case tools.IsArray():
		r.effects++
		for _, tool := range tools.ForEach {
			if !r.countTool() {
				return
			}
			r.addTool(tool, entry, depth)
		}
	default:
		r.addTool(tools, entry, depth)
	}
}

func (r *Request) addTool(tool gjson.Result, entry, depth int) {
	kind, clear := soleMember(tool, "type")
	named := kind.Type == gjson.Null && (tool.Get("name").Exists() || tool.Get("function").Exists())
	switch {
	case !clear:
		r.LacksBound("a tool with two types")
	case named:
		r.Demand.AgentTools = true
	case r.addToolOfType(kind.Str, tool, entry) == profile.Agent:
		r.addTools(tool.Get("tools"), entry, depth+1)
	}
}

// addToolOfType returns who runs the tool, or "" if that is not known.
func (r *Request) addToolOfType(kind string, tool gjson.Result, entry int) profile.Runner {
	d := &r.Demand
	known := r.known.Tool(r.API.Route().Name, kind, tool)
	switch {
	case r.RunsNoTools:
		r.effects++
		return ""
	case known == nil:
		r.LacksBound("a tool of type %.60q", kind)
		return ""
	case known.Unmeterable:
		d.Unmeterable = "the tool " + kind
	case known.RunBy == profile.Agent:
		d.AgentTools = true
	case known.RunBy == profile.Provider:
		r.addHostedTool(kind, hostedTool{Tool: known, declared: tool.Raw, entry: entry})
	}
	d.ToolTokens += known.PromptTokens
	if known.RunBy != profile.Agent || known.Unmeterable || known.PromptTokens > 0 {
		r.effects++
	}
	return known.RunBy
}

func (r *Request) addHostedTool(kind string, tool hostedTool) {
	d := &r.Demand
	declared := gjson.Parse(tool.declared)
	uses, clearUses := soleMember(declared, tool.UsesField)
	size, clearSize := soleMember(declared, tool.SizeField)
	tool.uses = cmp.Or(CallerLimit(uses), tool.Uses)
	tool.size = CallerLimit(size)
	// A later request could use the tool without declaring it, and so without a limit.
	staysUpstream := tool.entry != inToolsField && d.Hosted.SharedField == "" && r.Field("thread").Exists()
	switch {
	case !clearUses || !clearSize:
		r.LacksBound("a tool of type %.60q with two limits", kind)
	case tool.sharesLimit() && d.Hosted.SharedField == "", staysUpstream:
		r.LacksBound("a tool of type %.60q, as it is declared", kind)
	case len(d.Hosted.tools) == maxHostedTools:
		r.LacksBound("more than %d hosted tools", maxHostedTools)
	default:
		d.Hosted.tools = append(d.Hosted.tools, tool)
	}
}

// soleMember returns an object's member. It is not clear if the name is there twice or in another
// case, since parsers disagree on those.
func soleMember(object gjson.Result, name string) (value gjson.Result, clear bool) {
	for key, found := range object.ForEach {
		if name == "" || !strings.EqualFold(key.Str, name) {
			continue
		}
		if value.Exists() || key.Str != name {
			return value, false
		}
		value = found
	}
	return value, true
}

// CallerLimit is 0 unless the value is a limit that a provider would obey.
func CallerLimit(value gjson.Result) int64 {
	if value.Type != gjson.Number || value.Num < 1 {
		return 0
	}
	return int64(min(value.Num, MaxOutputTokens))
}

func (t hostedTool) sharesLimit() bool { return t.UsesField == "" && t.Uses == 0 }

// Any reports whether there is a hosted tool.
func (h HostedTools) Any() bool { return len(h.tools) > 0 }

// SearchesFirst reports whether a search with a fee comes before the model reads anything.
func (h HostedTools) SearchesFirst() bool {
	return slices.ContainsFunc(h.tools, func(t hostedTool) bool { return t.Fee && t.BeforeReply })
}

// InHistory reports whether the history declares one, so that it stays in a stored history.
func (h HostedTools) InHistory() bool {
	return slices.ContainsFunc(h.tools, func(t hostedTool) bool { return t.entry != inToolsField })
}

// WithUnseen adds the tool that a stored history may have declared.
func (h HostedTools) WithUnseen() HostedTools {
	unseen := hostedTool{Tool: &profile.Tool{Fee: true}, entry: inToolsField}
	h.tools = append(slices.Clip(h.tools), unseen)
	return h
}

// SetsSharedField reports whether the gateway has to add SharedField to the request.
func (h HostedTools) SetsSharedField() bool {
	return h.SharedUses == 0 && slices.ContainsFunc(h.tools, hostedTool.sharesLimit)
}

// usesOfEach deals the uses out among the tools that need a limit of their own.
func (h HostedTools) usesOfEach(limits ToolLimits) int64 {
	var unlimited int64
	for _, tool := range h.tools {
		if tool.UsesField != "" && tool.uses == 0 {
			unlimited++
		}
	}
	return max(1, limits.Uses/max(1, unlimited))
}

// Work returns the most that the tools can do under some limits.
func (h HostedTools) Work(limits ToolLimits) ToolWork {
	var work, shared ToolWork
	usesOfEach := h.usesOfEach(limits)
	for _, tool := range h.tools {
		var own ToolWork
		uses := cmp.Or(tool.uses, usesOfEach)
		if tool.sharesLimit() {
			uses = cmp.Or(h.SharedUses, limits.Uses)
		}
		if tool.Fee {
			own.Fees = uses
		}
		if !tool.BeforeReply {
			own.Rounds = uses
			work.ResultTokens = max(work.ResultTokens, tool.resultTokens(limits))
		}
		work.FillsPrompt = work.FillsPrompt || tool.FillsPrompt
		if tool.sharesLimit() {
			shared.Fees = max(shared.Fees, own.Fees)
			shared.Rounds = max(shared.Rounds, own.Rounds)
		} else {
			work.Fees += own.Fees
			work.Rounds += own.Rounds
		}
	}
	work.Fees += shared.Fees
	work.Rounds = min(work.Rounds+shared.Rounds, maxToolUses)
	return work
}

func (t hostedTool) resultTokens(limits ToolLimits) int64 {
	if t.SizeField == "" {
		return cmp.Or(t.ResultTokens, MaxOutputTokens)
	}
	size := cmp.Or(t.size, limits.ResultTokens)
	return size + size/4 // providers keep to it only roughly
}

// LimitTools sets the limits that the caller has left out.
func (a *Ask) LimitTools(h HostedTools, limits ToolLimits) {
	if h.SetsSharedField() {
		a.Set(h.SharedField, strconv.FormatInt(limits.Uses, 10))
	}
	usesOfEach := h.usesOfEach(limits)
	for _, tool := range h.tools {
		limited := tool.declared
		if tool.UsesField != "" && tool.uses == 0 {
			limited = rawjson.With(limited, tool.UsesField, strconv.FormatInt(usesOfEach, 10))
		}
		if tool.SizeField != "" && tool.size == 0 {
			limited = rawjson.With(limited, tool.SizeField, strconv.FormatInt(limits.ResultTokens, 10))
		}
		switch {
		case limited == tool.declared:
		case tool.entry == inToolsField:
			a.Set("tools", strings.ReplaceAll(a.Field("tools"), tool.declared, limited))
		default:
			a.replaceInHistory(tool.declared, limited)
		}
	}
}

// replaceInHistory looks in every entry, since edits may have moved the one that was read.
func (a *Ask) replaceInHistory(old, edited string) {
	for i, entry := range a.Entries() {
		if strings.Contains(entry, old) {
			a.Replace(i, strings.ReplaceAll(entry, old, edited))
		}
	}
}
