package provider

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// Read returns what a reply or a stream's chunk says that it used, as a usage event with no
// session or step, and whether it said. It knows every API by its shape, since a relay may answer
// one API in the words of another.
func Read(body []byte) (events.Event, bool) {
	var r replyUsage
	r.read(gjson.ParseBytes(body))
	e := events.Event{
		Type:         events.Usage,
		Model:        usageLabel(r.model),
		ResponseID:   cmp.Or(usageLabel(r.providerID), usageLabel(r.id)),
		ServiceTier:  usageLabel(r.tier),
		WebSearches:  r.webSearches,
		FileSearches: r.fileSearches,
	}
	// Before Gemini 3, a prompt that searches is billed once, however many queries it makes.
	if strings.Contains(e.Model, "gemini-2") || strings.Contains(e.Model, "gemini-1") {
		e.WebSearches = min(e.WebSearches, 1)
	}
	found := addUsage(&e, []byte(r.usage.Raw))
	if found && r.refused && e.OutputTokens == 0 && len(e.Parts) == 0 {
		// Anthropic shows the usage of a refusal that wrote nothing, and does not bill it.
		e.Cost = cmp.Or(e.Cost, new(events.Money))
	}
	return e, found
}

// ReadUsage is Read for a bare usage object. The event has a model only if the object names one
// that took over from the model asked for.
func ReadUsage(object []byte) (events.Event, bool) {
	e := events.Event{Type: events.Usage}
	found := addUsage(&e, object)
	return e, found
}

// addUsage reports whether the object held tokens or a cost.
func addUsage(e *events.Event, object []byte) bool {
	err := e.ReadUsage(object)
	input, output := e.Tokens()
	found := input > 0 || output > 0 || e.Cost != nil || len(e.Parts) > 0
	if found && err != nil && e.Cost == nil {
		e.Estimated = true
	}
	return found
}

// replyUsage gathers what a reply says about its bill, in one pass over it.
type replyUsage struct {
	id           gjson.Result
	providerID   gjson.Result // where id is a framework's own
	model        gjson.Result
	tier         gjson.Result
	usage        gjson.Result
	refused      bool
	webSearches  int64
	fileSearches int64
}

func (r *replyUsage) read(reply gjson.Result) {
	var inner gjson.Result
	reply.ForEach(func(name, value gjson.Result) bool {
		// The events of a stream wrap the reply: Responses and Gemini CLI, Messages, Converse.
		if name.Str == "response" || name.Str == "message" || name.Str == "metadata" {
			if value.Get("usage").IsObject() || value.Get("usageMetadata").IsObject() || name.Str == "response" && value.IsObject() {
				inner = value
			}
		}
		r.readMember(name, value)
		return true
	})
	if !r.usage.IsObject() {
		inner.ForEach(r.readMember)
	}
}

func (r *replyUsage) readMember(name, value gjson.Result) bool {
	if value.Type == gjson.Null {
		return true
	}
	switch name.Str {
	case "id", "responseId", "response_id":
		r.id = value
	case "model", "modelVersion", "model_version", "model_name":
		r.model = value
	case "service_tier", "serviceTier":
		r.tier = value
		if value.IsObject() {
			r.tier = value.Get("type")
		}
	case "usage", "usageMetadata", "usage_metadata":
		r.usage = value
	case "x_groq":
		r.offer(value.Get("usage"))
	case "choices": // Moonshot puts a stream's usage in its last choice
		value.ForEach(func(_, choice gjson.Result) bool {
			r.offer(choice.Get("usage"))
			return true
		})
	case "response_metadata": // LangChain
		r.readLangChainMetadata(value)
	case "stop_reason":
		r.refused = value.Str == "refusal"
	case "output":
		r.countSearchItems(value)
	case "candidates":
		value.ForEach(func(_, candidate gjson.Result) bool {
			r.webSearches += candidate.Get("groundingMetadata.webSearchQueries.#").Int()
			r.webSearches += candidate.Get("grounding_metadata.web_search_queries.#").Int()
			return true
		})
	}
	return true
}

// offer takes a usage object from a lesser place, unless the reply has its own.
func (r *replyUsage) offer(usage gjson.Result) {
	if usage.IsObject() && !r.usage.IsObject() {
		r.usage = usage
	}
}

func (r *replyUsage) readLangChainMetadata(metadata gjson.Result) {
	metadata.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "model", "model_name", "service_tier":
			r.readMember(name, value)
		case "id":
			r.providerID = value
		case "usage", "token_usage":
			r.offer(value)
		}
		return true
	})
}

// countSearchItems counts the searches of a Responses reply, whose usage leaves them out. Opening
// a page that a search found is not billed.
func (r *replyUsage) countSearchItems(output gjson.Result) {
	if !output.IsArray() {
		return
	}
	output.ForEach(func(_, item gjson.Result) bool {
		switch item.Get("type").Str {
		case "web_search_call":
			if action := item.Get("action.type").Str; action == "" || action == "search" {
				r.webSearches++
			}
		case "file_search_call":
			r.fileSearches++
		}
		return true
	})
}

// usageLabel returns a string that fits an event and keeps no hold on the reply.
func usageLabel(value gjson.Result) string {
	text := value.Str[:min(len(value.Str), events.MaxIdentifier)]
	return strings.Clone(strings.ToValidUTF8(text, ""))
}
