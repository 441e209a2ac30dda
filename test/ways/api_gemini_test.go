package ways_test

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

type gemini struct{}

func (gemini) name() string        { return "Gemini" }
func (gemini) streamIDs() []string { return nil }

func (gemini) route(_ object, streamed bool) string {
	if streamed {
		return "/v1beta/models/" + modelName + ":streamGenerateContent?alt=sse"
	}
	return "/v1beta/models/" + modelName + ":generateContent"
}

func (gemini) prompt(text string) object {
	return object{"role": "user", "parts": []object{{"text": text}}}
}

// named leaves an empty id out, as Gemini does.
func (gemini) named(id string, fields object) object {
	if id != "" {
		fields["id"] = id
	}
	return fields
}

func (g gemini) calls(s sentStep) (parts []object) {
	for i, c := range s.calls {
		parts = append(parts, object{"functionCall": g.named(s.ids[i], object{"name": c.tool, "args": json.RawMessage(c.arguments)})})
	}
	return parts
}

func (g gemini) said(s sentStep) []object {
	var parts []object
	if s.text != "" {
		parts = append(parts, object{"text": s.text})
	}
	return []object{{"role": "model", "parts": append(parts, g.calls(s)...)}}
}

func (g gemini) results(s sentStep, imagesApart bool) []object {
	var parts, images []object
	for _, i := range s.order {
		c := s.calls[i]
		answer := g.named(s.ids[i], object{"name": c.tool, "response": object{"output": c.output}})
		if c.failed {
			answer["response"] = object{"error": c.output}
		}
		if c.screen > 0 && imagesApart {
			images = append(images, geminiLog{}.image(c))
		} else if c.screen > 0 {
			answer["parts"] = []object{geminiLog{}.image(c)}
		}
		parts = append(parts, object{"functionResponse": answer})
	}
	if parts == nil {
		return nil
	}
	return []object{{"role": "user", "parts": append(parts, images...)}}
}

func (gemini) request(system string, history []object) object {
	return object{
		"systemInstruction": object{"parts": []object{{"text": system}}},
		"generationConfig":  object{"maxOutputTokens": 1000},
		"tools":             []object{{"functionDeclarations": []object{{"name": "read"}}}},
		"contents":          history,
	}
}

func (gemini) usage(s sentStep) object {
	return object{"promptTokenCount": inputTokens, "candidatesTokenCount": s.outputTokens()}
}

func (gemini) chunk(s sentStep, candidate object) object {
	return object{"responseId": s.id, "modelVersion": modelName, "candidates": []object{candidate}}
}

func (g gemini) reply(s sentStep, usage object) object {
	return with(g.chunk(s, object{"content": g.said(s)[0], "finishReason": "STOP"}), object{"usageMetadata": usage})
}

// stream cuts up only the text, since a call always comes whole.
func (g gemini) stream(t *trial, s sentStep, usage object) (chunks []object) {
	var parts []object
	for _, piece := range t.fragments(s.text) {
		parts = append(parts, object{"text": piece})
	}
	for _, part := range append(parts, g.calls(s)...) {
		chunks = append(chunks, g.chunk(s, object{"content": object{"role": "model", "parts": []object{part}}}))
	}
	last := chunks[len(chunks)-1]
	last["candidates"].([]object)[0]["finishReason"] = "STOP"
	last["usageMetadata"] = usage
	return chunks
}

func (gemini) callIDs(_ *trial, answer []gjson.Result) (ids []string) {
	for _, document := range answer {
		for _, call := range document.Get("candidates.0.content.parts.#.functionCall").Array() {
			ids = append(ids, call.Get("id").Str)
		}
	}
	return ids
}
