package model

import (
	"fmt"
	"net/http"
	"path"
	"slices"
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
			if !part.Get("thought").Bool() {
				r.addText(role, part.Get("text").String())
			}
			if call := part.Get("functionCall"); call.Exists() {
				tool := call.Get("name").String()
				r.addCall(Call{ID: tool, Tool: tool, Args: call.Get("args").Raw})
			}
			if result := part.Get("functionResponse"); result.Exists() {
				r.addResult(Result{CallID: result.Get("name").String(), Text: result.Get("response").Raw})
			}
		}
	}
	if signsCalls(r.Model) {
		return checkThoughtSignatures(body.Get("contents").Array())
	}
	return nil
}

// checkThoughtSignatures demands one on the first call of each step since the user last spoke.
func checkThoughtSignatures(contents []gjson.Result) error {
	for i, content := range slices.Backward(contents) {
		if content.Get("role").String() != "model" && !content.Get("parts.#(functionResponse)").Exists() {
			break
		}
		first := content.Get("parts.#(functionCall)")
		signed := first.Get("thoughtSignature").String()
		if first.Exists() && !strings.HasPrefix(signed, geminiSignature) && signed != "skip_thought_signature_validator" {
			return fmt.Errorf("the first function call of content %d is missing a thought_signature", i)
		}
	}
	return nil
}

// geminiSignature begins each. It is base64, which SDKs decode.
const geminiSignature = "c2lnbmVk"

func (gemini) whole(r *Request) object {
	var parts []object
	if r.Reply.Text != "" {
		parts = append(parts, object{"text": r.Reply.Text})
	}
	for i, call := range r.Reply.Calls {
		part := object{"functionCall": object{"name": call.Tool, "args": jsontext.Value(call.Args)}}
		if i == 0 {
			part["thoughtSignature"] = newID(geminiSignature)[:32]
		}
		parts = append(parts, part)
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

// stream sends the thought and the start of the text by themselves, and the rest with the calls.
func (g gemini) stream(r *Request, out *stream) {
	rest := *r
	var early []object
	if r.Thinking {
		early = append(early, object{"text": thought, "thought": true})
	}
	if text := halves(r.Reply.Text); text[0] != "" {
		early = append(early, object{"text": text[0]})
		rest.Reply.Text = text[1]
	}
	response := g.whole(&rest)
	for _, part := range early {
		out.data(encode(with(response, object{
			"candidates":    []object{{"index": 0, "content": object{"role": "model", "parts": []object{part}}}},
			"usageMetadata": object{"promptTokenCount": r.Usage.Prompt(), "totalTokenCount": r.Usage.Prompt()},
		})))
	}
	fmt.Fprint(out.w, "\n\n") // the gateway's sign of life, which Google's SDKs must take
	out.data(encode(response))
}

func (gemini) tokenCount(tokens int64) object { return object{"totalTokens": tokens} }

func (gemini) failure(status int, message string) object {
	return object{"error": object{"code": status, "message": message, "status": http.StatusText(status)}}
}
