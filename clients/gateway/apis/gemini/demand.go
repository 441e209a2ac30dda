package gemini

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

func (API) Measure(r *wire.Request) error {
	var faults []error
	field := func(fields iter.Seq2[string, gjson.Result], name string) gjson.Result {
		f := find(fields, name)
		faults = append(faults, f.err)
		return f.value
	}
	object := func(name string) gjson.Result {
		value := field(r.Fields, name)
		if value.Type != gjson.Null && !value.IsObject() {
			faults = append(faults, fmt.Errorf("%s must be an object", name))
		}
		return value
	}

	d := &r.Demand
	switch contents := r.Field("contents"); {
	case contents.IsObject(): // Google takes one element for a list of it
		r.SetHistory(contents)
	case contents.Type == gjson.String:
		return errors.New("contents must be a list")
	}
	object("toolConfig")
	d.Tier = strings.ToLower(field(r.Fields, "serviceTier").Str)
	// What the model wrote before it was cut off is read again.
	d.Weight.OpenEnded = field(r.Fields, "continuationToken").Type != gjson.Null
	if !onlyText(field(r.Fields, "systemInstruction")) {
		r.LacksBound("a system instruction that is not text")
	}

	config := rawjson.Skim(object("generationConfig"))
	for modality := range rawjson.Elements(field(config, "responseModalities")) {
		if !strings.EqualFold(modality.Str, "text") {
			d.Unmeterable = "output other than text"
		}
	}
	budget := field(rawjson.Skim(field(config, "thinkingConfig")), "thinkingBudget")
	d.Thinking = min(max(0, budget.Int()), wire.MaxOutputTokens)
	return cmp.Or(
		r.ReadCap("maxOutputTokens", field(config, "maxOutputTokens")),
		r.ReadChoices("candidateCount", field(config, "candidateCount")),
		cmp.Or(faults...),
	)
}

func onlyText(content gjson.Result) bool {
	parts := find(rawjson.Skim(content), "parts")
	for part := range rawjson.Elements(parts.value) {
		for name, value := range rawjson.Skim(part) {
			if name != "text" && value.Type != gjson.Null {
				return false
			}
		}
	}
	return parts.err == nil
}

// MeasureTool takes each field of a tool for a type of tool.
func (API) MeasureTool(r *wire.Request, tool gjson.Result) {
	for name, value := range rawjson.Skim(tool) {
		if value.Type != gjson.Null && value.Raw != "[]" {
			r.AddTool(camelCase(name), value)
		}
	}
}

// Weigh takes each field of a part for a type of content.
func (API) Weigh(w *wire.Weigher, entry gjson.Result) { weighParts(w, entry, true) }

func weighParts(w *wire.Weigher, holder gjson.Result, mayNest bool) {
	parts := find(rawjson.Skim(holder), "parts")
	if parts.err != nil {
		w.Unknown("content with two lists of parts")
	}
	for part := range rawjson.Elements(parts.value) {
		for name, value := range rawjson.Skim(part) {
			if value.Type != gjson.Null {
				weighField(w, camelCase(name), value, mayNest)
			}
		}
	}
}

func weighField(w *wire.Weigher, kind string, value gjson.Result, mayNest bool) {
	known := w.Profile(kind)
	if known == nil {
		return
	}
	w.Tokens += known.Tokens
	switch {
	case known.Weighs == profile.ByBytes:
	case known.Weighs == profile.ByParts && mayNest:
		weighParts(w, value, false)
	case known.Weighs == profile.AsFile:
		weighData(w, value)
	default:
		w.OpenEnded = true
	}
}

func weighData(w *wire.Weigher, blob gjson.Result) {
	mediaType := find(rawjson.Skim(blob), "mimeType")
	data := find(rawjson.Skim(blob), "data")
	switch {
	case mediaType.err != nil || data.err != nil:
		w.OpenEnded = true
	case strings.HasPrefix(mediaType.value.Str, "image/"):
		w.AddImage(blob.Raw, gjson.Parse(data.value.Raw).Str)
	case mediaType.value.Str == "application/pdf":
		w.AddFile(blob.Raw, gjson.Parse(data.value.Raw).Str)
	case !strings.HasPrefix(mediaType.value.Str, "text/"):
		w.OpenEnded = true
	}
}
