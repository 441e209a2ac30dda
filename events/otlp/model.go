package otlp

import (
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// usageAttributes lists, for each name that the reader of usage knows, the attributes that hold it.
// Input includes the cache in every convention but Claude Code's, whose names are bare.
var usageAttributes = [...]struct {
	name string
	keys []string
}{
	{"prompt_tokens", []string{"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.inputTokens", "ai.usage.promptTokens"}},
	{"output_tokens", []string{"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion", "ai.usage.outputTokens", "ai.usage.completionTokens", "output_tokens"}},
	{"total_tokens", []string{"gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens"}},
	{"cache_read_tokens", []string{"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.input_tokens.cached",
		"gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read", "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"}},
	{"cache_write_tokens", []string{"gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens",
		"gen_ai.usage.details.cache_write_tokens", "llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens"}},
	{"reasoning_tokens", []string{"gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.details.reasoning_tokens", "llm.token_count.completion_details.reasoning"}},
	{"input_audio_tokens", []string{"gen_ai.usage.details.input_audio_tokens", "llm.token_count.prompt_details.audio"}},
	{"output_audio_tokens", []string{"gen_ai.usage.details.output_audio_tokens", "llm.token_count.completion_details.audio"}},
	{"web_searches", []string{"gen_ai.usage.details.web_search_requests", "gen_ai.usage.web_searches"}},
	{"cost", []string{"llm.cost.total", "gen_ai.usage.cost"}},
	{"service_tier", []string{"openai.response.service_tier", "gen_ai.openai.response.service_tier"}},
	{"input_tokens", []string{"input_tokens"}},
	{"cache_read_input_tokens", []string{"cache_read_tokens"}},
	{"cache_creation_input_tokens", []string{"cache_creation_tokens"}},
}

// bytesPerToken is for guessing the usage of a span that has only content.
const bytesPerToken = 4

func (s *span) readModelCall(raw *tracepb.Span, a attributes) error {
	usage, err := usageIn(a)
	if err != nil {
		return err
	}
	if s.kind == modelSpan {
		s.readInput(a)
		s.readOutput(a)
	}
	if failed(raw, a) {
		s.failure = &events.Event{Type: events.ProviderError}
		if status := a.text("http.response.status_code", "error.type"); isHTTPStatus(status) {
			s.failure.Status = events.Status(status)
		}
	}
	if !usage.HasUsage() {
		if s.failure != nil {
			return nil
		}
		usage.Estimated = true
		sent := a.text("gen_ai.input.messages", "input.value", "ai.prompt.messages")
		if sent != "" && !isRedacted(sent) {
			usage.InputTokens = int64(1 + len(sent)/bytesPerToken)
			usage.OutputTokens = int64(1 + s.answerBytes()/bytesPerToken)
		}
	}
	s.usage = usage
	return nil
}

func isHTTPStatus(text string) bool {
	status, err := strconv.Atoi(text)
	return err == nil && status >= 400 && status <= 599
}

func (s *span) answerBytes() int {
	n := len(s.text)
	for _, call := range s.calls {
		n += len(call.Tool) + len(call.Arguments)
	}
	return n
}

func usageIn(a attributes) (*events.Event, error) {
	counts := map[string]string{}
	for _, field := range usageAttributes {
		if text := a.text(field.keys...); text != "" && !isRedacted(text) {
			counts[field.name] = text
		}
	}
	object, err := json.Marshal(counts, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	// OpenInference keeps the provider's whole reply, which says more than the attributes do.
	usage, _ := provider.Read(replyIn(a))
	if err := usage.ReadUsage(object); err != nil {
		return nil, err
	}
	usage.Model = cmp.Or(a.label("gen_ai.response.model", "ai.response.model"), usage.Model,
		a.label("llm.model_name", "gen_ai.request.model", "ai.model.id", "embedding.model_name", "model"))
	usage.ResponseID = cmp.Or(a.label("gen_ai.response.id", "ai.response.id"), usage.ResponseID)
	usage.Provider = a.label("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system", "ai.model.provider")
	// OpenAI's SDK is used with many providers, and only the address tells which.
	if host := a.label("server.address"); host != "" && usage.Provider == "openai" {
		usage.Provider = fit("https://" + host)
	}
	return &usage, nil
}

func replyIn(a attributes) []byte {
	reply := a.content("output.value")
	if reply.Kind() != '{' {
		return nil
	}
	if message := gjson.GetBytes(reply, "generations.0.0.message"); message.Exists() {
		return []byte(provider.LangChainFields(message).Raw)
	}
	return reply
}
