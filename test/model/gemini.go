package model

import (
	"net/http"
	"path"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// gemini is Google's generateContent. Its calls need no id, so results are paired by tool name.
type gemini struct{}

func (gemini) read(r *Request, body gjson.Result) error {
	name, method, _ := strings.Cut(path.Base(r.Path), ":")
	r.Model = name
	r.Stream = method == "streamGenerateContent"
	r.MaxOutput = body.Get("generationConfig.maxOutputTokens").Int()
	r.Thinking = body.Get("generationConfig.thinkingConfig.includeThoughts").Bool()
	for _, tool := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		r.Tools = append(r.Tools, tool.Get("name").String())
	}
	r.ToolsOff = len(r.Tools) == 0 || body.Get("toolConfig.functionCallingConfig.mode").String() == "NONE"

	r.addText("system", textOf(body.Get("systemInstruction.parts")))
	for _, content := range body.Get("contents").Array() {
		role := "user"
		if content.Get("role").String() == "model" {
			role = "assistant"
		}
		for _, part := range content.Get("parts").Array() {
			r.addText(role, part.Get("text").String())
			if call := part.Get("functionCall"); call.Exists() {
				tool := call.Get("name").String()
				r.addCall(Call{ID: tool, Tool: tool, Args: call.Get("args").Raw})
			}
			if result := part.Get("functionResponse"); result.Exists() {
				r.addResult(Result{CallID: result.Get("name").String(), Text: result.Get("response").Raw})
			}
		}
	}
	return nil
}

func (gemini) whole(r *Request) object {
	var parts []object
	if r.Reply.Text != "" {
		parts = append(parts, object{"text": r.Reply.Text})
	}
	for _, call := range r.Reply.Calls {
		parts = append(parts, object{"functionCall": object{"name": call.Tool, "args": jsontext.Value(call.Args)}})
	}
	reason := "STOP"
	if r.Truncated() {
		reason = "MAX_TOKENS"
	}
	return object{
		"responseId":   newID(""),
		"modelVersion": r.Model,
		"candidates":   []object{{"index": 0, "content": object{"role": "model", "parts": parts}, "finishReason": reason}},
		"usageMetadata": object{
			"promptTokenCount":        r.Usage.Prompt(),
			"cachedContentTokenCount": r.Usage.CacheRead,
			"candidatesTokenCount":    r.Usage.Output - r.Usage.Reasoning,
			"thoughtsTokenCount":      r.Usage.Reasoning,
			"totalTokenCount":         r.Usage.Prompt() + r.Usage.Output,
		},
	}
}

func (g gemini) stream(r *Request, out *stream) {
	response := g.whole(r)
	if r.Thinking {
		content := object{"role": "model", "parts": []object{{"text": thought, "thought": true}}}
		out.data(encode(with(response, object{
			"candidates":    []object{{"index": 0, "content": content}},
			"usageMetadata": object{"promptTokenCount": r.Usage.Prompt(), "totalTokenCount": r.Usage.Prompt()},
		})))
	}
	out.data(encode(response))
}

func (gemini) tokenCount(tokens int64) object { return object{"totalTokens": tokens} }

func (gemini) failure(status int, message string) object {
	return object{"error": object{"code": status, "message": message, "status": http.StatusText(status)}}
}
