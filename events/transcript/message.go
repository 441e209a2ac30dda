package transcript

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// message is a message of OpenAI's or Anthropic's API, or an item of OpenAI's Responses
// API. Their fields do not clash, so one type reads them all.
type message struct {
	ID        word           `json:"id"`
	Type      word           `json:"type"`
	Role      word           `json:"role"`
	Model     word           `json:"model"`
	Content   jsontext.Value `json:"content"`
	Usage     *usage         `json:"usage"`
	Timestamp instant        `json:"timestamp"`

	ToolCalls []struct {
		ID word `json:"id"`
		function
		Function function `json:"function"`
		Custom   function `json:"custom"`
	} `json:"tool_calls"`
	FunctionCall *function `json:"function_call"`
	ToolCallID   word      `json:"tool_call_id"`
	IsError      flag      `json:"is_error"`

	function
	CallID word           `json:"call_id"`
	Output jsontext.Value `json:"output"`
}

type function struct {
	Name      word           `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
	Input     jsontext.Value `json:"input"`
}

// block is one part of a message's content.
type block struct {
	Type word `json:"type"`
	Text word `json:"text"`
	ID   word `json:"id"`
	function
	ToolUseID word           `json:"tool_use_id"`
	Content   jsontext.Value `json:"content"`
	IsError   flag           `json:"is_error"`
}

func blocksOf(content jsontext.Value) (blocks []block, err error) {
	if content.Kind() == '[' {
		err = unmarshal(content, &blocks)
	}
	return blocks, err
}

// activity returns the message's tool calls and results, in order.
func (m *message) activity() (list []events.Event, err error) {
	switch {
	case m.Role == "tool" || m.Role == "function":
		return []events.Event{result(m.ToolCallID, m.Content, m.IsError)}, nil
	case m.Type == "function_call_output" || m.Type == "custom_tool_call_output":
		return []events.Event{result(m.CallID, m.Output, m.IsError)}, nil
	case m.Type == "function_call" || m.Type == "custom_tool_call":
		return []events.Event{m.call(m.CallID)}, nil
	case m.FunctionCall != nil:
		list = append(list, m.FunctionCall.call(""))
	}
	for _, c := range m.ToolCalls {
		switch {
		case c.Function.Name != "":
			list = append(list, c.Function.call(c.ID))
		case c.Custom.Name != "":
			list = append(list, c.Custom.call(c.ID))
		default:
			list = append(list, c.call(c.ID))
		}
	}
	blocks, err := blocksOf(m.Content)
	for _, b := range blocks {
		switch {
		case strings.HasSuffix(string(b.Type), "tool_use") && len(m.ToolCalls) == 0: // also server_ and mcp_
			list = append(list, b.call(b.ID))
		case strings.HasSuffix(string(b.Type), "tool_result"):
			// Anthropic's format flags failures, but many harnesses never set the flag.
			list = append(list, result(b.ToolUseID, b.Content, b.IsError))
		}
	}
	return list, err
}

func (f *function) call(id word) events.Event {
	e := events.Event{Type: events.ToolCall, CallID: string(id), Tool: string(f.Name), Arguments: given(f.Arguments)}
	if e.Arguments == nil {
		e.Arguments = given(f.Input)
	}
	return e
}

func result(id word, content jsontext.Value, isError flag) events.Event {
	e := events.Event{Type: events.ToolResult, CallID: string(id), Output: given(content), Status: events.OK}
	text, ok := textOf(content)
	if ok && content.Kind() != '"' {
		e.Output = quote(text)
	}
	if isError.yes() || isError.value == nil && failed(text) {
		e.Status = events.Failed
	}
	return e
}

// textOf returns content as plain text, if that is all it holds, and otherwise as JSON.
func textOf(content jsontext.Value) (text string, plain bool) {
	blocks, err := blocksOf(content)
	var parts []string
	for _, b := range blocks {
		if strings.HasSuffix(string(b.Type), "text") {
			parts = append(parts, string(b.Text))
		}
	}
	if err == nil && len(blocks) > 0 && len(parts) == len(blocks) {
		return strings.Join(parts, "\n"), true
	}
	return unquote(content), content.Kind() == '"'
}

// usage is a response's token counts and cost, as any of the APIs reports them.
type usage struct {
	PromptTokens      count       `json:"prompt_tokens"`
	CompletionTokens  count       `json:"completion_tokens"`
	PromptDetails     cacheCounts `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning count `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`

	InputTokens   count       `json:"input_tokens"`
	OutputTokens  count       `json:"output_tokens"`
	InputDetails  cacheCounts `json:"input_tokens_details"`
	CacheRead     count       `json:"cache_read_input_tokens"`
	CacheCreation count       `json:"cache_creation_input_tokens"`

	Cost        *events.Money `json:"cost"`
	CostUSD     *events.Money `json:"cost_usd"`
	BYOK        flag          `json:"is_byok"`
	CostDetails struct {
		Upstream *events.Money `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

type cacheCounts struct {
	Read  count `json:"cached_tokens"`
	Write count `json:"cache_write_tokens"`
}

// event marks a step. Without usage, which u may lack, the step is free.
func (u *usage) event(model word) events.Event {
	e := events.Event{Type: events.Usage, Model: string(model)}
	if u == nil {
		e.Cost = new(events.Money)
		return e
	}
	// Anthropic alone leaves cached tokens out of the input count.
	e.InputTokens = int64(cmp.Or(u.PromptTokens, u.InputTokens+u.CacheRead+u.CacheCreation))
	e.OutputTokens = int64(cmp.Or(u.CompletionTokens, u.OutputTokens))
	if reasoning := int64(u.CompletionDetails.Reasoning); reasoning > e.OutputTokens {
		e.OutputTokens += reasoning // Gemini's OpenAI endpoint counts it apart, and bills it as output
	}
	e.CacheReadTokens = int64(cmp.Or(u.PromptDetails.Read, u.InputDetails.Read, u.CacheRead))
	e.CacheWriteTokens = int64(cmp.Or(u.PromptDetails.Write, u.InputDetails.Write, u.CacheCreation))
	e.Cost = cmp.Or(u.Cost, u.CostUSD)
	if e.BYOK = u.BYOK.yes(); e.BYOK {
		e.UpstreamCost = u.CostDetails.Upstream
	}
	return e
}

// Result is the event of a tool message, whose content is a string or a list of parts.
func Result(callID string, content jsontext.Value) events.Event {
	return result(word(callID), content, flag{})
}

// Complaint reports whether a user message's content is a harness's complaint about format.
func Complaint(content jsontext.Value) bool {
	text, _ := textOf(content)
	return complaint(text)
}
