package prices_test

import (
	"math/rand/v2"
	"time"
)

type object = map[string]any

// A shape is one provider's way of reporting usage, under the names that genai-prices has for it.
type shape struct {
	provider string
	flavor   string
	tiers    []string
	reply    func(c call) object
}

// A call is what really happened. The input includes the cache, and the output the reasoning.
type call struct {
	model, tier                      string
	time                             time.Time
	input, reads, writes, longWrites int
	output, reasoning, citations     int
	audio, searches                  int
}

func drawCall(random *rand.Rand, models, tiers []string) call {
	sometimes := func(most int) int {
		if random.IntN(3) > 0 {
			return 0
		}
		return random.IntN(most + 1)
	}
	c := call{model: models[random.IntN(len(models))], output: 1 + random.IntN(30_000)}
	c.time = time.Date(2026, 12, 31, 0, 0, 0, 0, time.UTC).Add(-time.Duration(random.Int64N(int64(90 * 24 * time.Hour))))
	if random.IntN(4) == 0 {
		c.time = c.time.AddDate(0, 3-random.IntN(24), 0)
	}
	switch thresholds := []int{32_000, 100_000, 128_000, 200_000, 256_000, 272_000}; random.IntN(3) {
	case 0:
		c.input = 1 + random.IntN(20_000)
	case 1:
		c.input = 1 + random.IntN(900_000)
	default:
		c.input = thresholds[random.IntN(len(thresholds))] + random.IntN(3) - 1
	}
	c.reads = sometimes(c.input - 1)
	c.writes = sometimes(c.input - 1 - c.reads)
	c.longWrites = sometimes(c.writes)
	if c.reads+c.writes == 0 {
		c.audio = sometimes(c.input)
	}
	c.reasoning = sometimes(c.output - 1)
	c.citations = sometimes(c.output - 1 - c.reasoning)
	c.searches = sometimes(sometimes(9))
	if len(tiers) > 0 && random.IntN(3) == 0 {
		c.tier = tiers[random.IntN(len(tiers))]
	}
	return c
}

func shapes() []shape {
	openAITiers := []string{"default", "flex", "priority", "batch"}
	return []shape{
		{provider: "openai", flavor: "chat", tiers: openAITiers, reply: chatWithWrites},
		{provider: "openai", flavor: "responses", tiers: openAITiers, reply: responses},
		{provider: "anthropic", flavor: "default", tiers: []string{"standard", "batch", "fast"}, reply: messages},
		{provider: "openrouter", flavor: "chat", reply: chatWithWrites},
		{provider: "openrouter", flavor: "default", reply: messages},
		{provider: "google", flavor: "default", tiers: []string{"flex", "priority", "batch"}, reply: gemini},
		{provider: "x-ai", flavor: "chat", reply: xaiChat},
		{provider: "x-ai", flavor: "responses", reply: func(c call) object { c.writes = 0; return responses(c) }},
		{provider: "deepseek", flavor: "chat", reply: deepSeek},
		{provider: "aws", flavor: "default", reply: converse},
		{provider: "perplexity", flavor: "default", reply: perplexity},
		{provider: "moonshotai", flavor: "chat", reply: func(c call) object { c.audio = 0; return chatWithWrites(c) }},
	}
}

func chat(c call, details object) (reply, usage object) {
	usage = object{
		"prompt_tokens": c.input, "completion_tokens": c.output, "total_tokens": c.input + c.output,
		"prompt_tokens_details": details, "completion_tokens_details": object{"reasoning_tokens": c.reasoning},
	}
	return object{"model": c.model, "service_tier": c.tier, "usage": usage}, usage
}

func chatWithWrites(c call) object {
	reply, _ := chat(c, object{"cached_tokens": c.reads, "cache_write_tokens": c.writes, "audio_tokens": c.audio})
	return reply
}

func xaiChat(c call) object {
	reply, usage := chat(c, object{"cached_tokens": c.reads})
	usage["completion_tokens"] = c.output - c.reasoning
	return reply
}

func deepSeek(c call) object {
	reply, usage := chat(c, object{"cached_tokens": c.reads})
	usage["prompt_cache_hit_tokens"] = c.reads
	usage["prompt_cache_miss_tokens"] = c.input - c.reads
	return reply
}

func perplexity(c call) object {
	answer := c.output - c.reasoning - c.citations
	return object{"model": c.model, "usage": object{
		"prompt_tokens": c.input, "completion_tokens": answer, "total_tokens": c.input + answer,
		"reasoning_tokens": c.reasoning, "citation_tokens": c.citations, "num_search_queries": c.searches,
	}}
}

func responses(c call) object {
	return object{"model": c.model, "service_tier": c.tier, "usage": object{
		"input_tokens": c.input, "output_tokens": c.output, "total_tokens": c.input + c.output,
		"input_tokens_details":  object{"cached_tokens": c.reads, "cache_write_tokens": c.writes},
		"output_tokens_details": object{"reasoning_tokens": c.reasoning},
	}}
}

func messages(c call) object {
	usage := object{
		"input_tokens": c.input - c.reads - c.writes, "output_tokens": c.output,
		"cache_read_input_tokens": c.reads, "cache_creation_input_tokens": c.writes,
		"cache_creation":        object{"ephemeral_5m_input_tokens": c.writes - c.longWrites, "ephemeral_1h_input_tokens": c.longWrites},
		"output_tokens_details": object{"thinking_tokens": c.reasoning},
		"server_tool_use":       object{"web_search_requests": c.searches},
	}
	if c.tier == "fast" {
		usage["speed"] = c.tier
	} else {
		usage["service_tier"] = c.tier
	}
	return object{"model": c.model, "usage": usage}
}

func gemini(c call) object {
	fromTools := min(c.searches*100, c.input-c.reads-c.audio)
	return object{"modelVersion": c.model, "usageMetadata": object{
		"promptTokenCount": c.input - fromTools, "toolUsePromptTokenCount": fromTools, "cachedContentTokenCount": c.reads,
		"candidatesTokenCount": c.output - c.reasoning, "thoughtsTokenCount": c.reasoning, "totalTokenCount": c.input + c.output,
		"promptTokensDetails":     []object{{"modality": "AUDIO", "tokenCount": c.audio}},
		"candidatesTokensDetails": []object{{"modality": "IMAGE", "tokenCount": c.citations}},
		"serviceTier":             c.tier,
	}}
}

func converse(c call) object {
	return object{"usage": object{
		"inputTokens": c.input - c.reads - c.writes, "outputTokens": c.output, "totalTokens": c.input + c.output,
		"cacheReadInputTokens": c.reads, "cacheWriteInputTokens": c.writes,
		"cacheDetails": []object{{"ttl": "1h", "inputTokens": c.longWrites}, {"ttl": "5m", "inputTokens": c.writes - c.longWrites}},
	}}
}
