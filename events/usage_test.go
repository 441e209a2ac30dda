package events

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func usageEvent(fields string) []byte {
	return []byte(`{"type":"usage","session_id":"s","step":1,` + fields + `}`)
}

func mustDecode(t *testing.T, data []byte) *Event {
	t.Helper()
	e, err := Decode(data)
	if err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return e
}

// Each object is read alike as the event's usage, and spread over the event's top level.
func TestEverySpellingOfUsage(t *testing.T) {
	const plain = `"input_tokens":1000,"output_tokens":50`
	const cached = plain + `,"cache_read_tokens":600`
	const written = cached + `,"cache_write_tokens":300`
	const long = written + `,"cache_write_long_tokens":200`
	const reasoned = cached + `,"reasoning_tokens":20`
	for name, c := range map[string]struct{ given, want string }{
		"OpenAI Chat":        {`"prompt_tokens":1000,"completion_tokens":50,"total_tokens":1050,"prompt_tokens_details":{"cached_tokens":600,"audio_tokens":null},"completion_tokens_details":{"reasoning_tokens":20}`, reasoned},
		"OpenAI Responses":   {plain + `,"input_tokens_details":{"cached_tokens":600,"cache_write_tokens":300,"cache_write_tokens_details":{"ttl_30m_tokens":100,"ttl_12h_tokens":200}}`, long},
		"Anthropic":          {`"input_tokens":100,"output_tokens":50,"cache_read_input_tokens":600,"cache_creation_input_tokens":300,"cache_creation":{"ephemeral_5m_input_tokens":100,"ephemeral_1h_input_tokens":200}`, long},
		"Anthropic's extras": {plain + `,"server_tool_use":{"web_search_requests":3},"speed":"fast","service_tier":"batch","inference_geo":"us"`, plain + `,"web_searches":3,"speed":"fast","service_tier":"batch","region":"us"`},
		"a mostly new input": {`"input_tokens":900,"output_tokens":50,"cache_read_input_tokens":100`, plain + `,"cache_read_tokens":100`},
		"LiteLLM":            {`"prompt_tokens":1000,"completion_tokens":50,"prompt_tokens_details":{"cached_tokens":600},"cache_read_input_tokens":600,"cache_creation_input_tokens":300`, written},
		"Bedrock":            {`"inputTokens":100,"outputTokens":50,"totalTokens":1050,"cacheReadInputTokens":600,"cacheWriteInputTokens":300,"cacheDetails":[{"ttl":"5m","inputTokens":100},{"inputTokens":200,"ttl":"1h"}]`, long},
		"Gemini":             {`"promptTokenCount":900,"toolUsePromptTokenCount":100,"cachedContentTokenCount":600,"candidatesTokenCount":30,"thoughtsTokenCount":20,"totalTokenCount":1050`, reasoned},
		"Gemini in Python":   {`"prompt_token_count":1000,"cached_content_token_count":600,"candidates_token_count":30,"thoughts_token_count":20`, reasoned},
		"Gemini's audio":     {`"promptTokenCount":1000,"candidatesTokenCount":50,"promptTokensDetails":[{"modality":"TEXT","tokenCount":300},{"modality":"AUDIO","tokenCount":700}]`, plain + `,"input_audio_tokens":700`},
		"hidden thoughts":    {`"prompt_tokens":1000,"completion_tokens":30,"total_tokens":1050`, plain},
		"xAI":                {`"prompt_tokens":1000,"completion_tokens":30,"total_tokens":1050,"prompt_tokens_details":{"cached_tokens":600},"completion_tokens_details":{"reasoning_tokens":20},"cost_in_usd_ticks":15000000`, reasoned + `,"cost_usd":0.0015`},
		"DeepSeek":           {`"prompt_tokens":1000,"completion_tokens":50,"prompt_cache_hit_tokens":600,"prompt_cache_miss_tokens":400`, cached},
		"Moonshot":           {`"prompt_tokens":1000,"completion_tokens":50,"cached_tokens":600`, cached},
		"Perplexity":         {`"prompt_tokens":1000,"completion_tokens":25,"total_tokens":1025,"reasoning_tokens":20,"citation_tokens":5,"num_search_queries":2,"cost":{"total_cost":0.5}`, plain + `,"reasoning_tokens":20,"citation_tokens":5,"web_searches":2,"cost_usd":0.5`},
		"an interim cost":    {`"prompt_tokens":1000,"completion_tokens":50,"cost":{"total_cost":0}`, plain},
		"OpenRouter":         {`"promptTokens":1000,"completionTokens":50,"cost":0,"isByok":true,"costDetails":{"upstreamInferenceCost":0.5}`, plain + `,"cost_usd":0,"byok":true,"upstream_cost_usd":0.5`},
		"only a cost":        {`"cost":"0.25"`, `"cost_usd":0.25`},
		"LangChain":          {plain + `,"input_token_details":{"cache_read":600,"cache_creation":0,"ephemeral_5m_input_tokens":100,"ephemeral_1h_input_tokens":200}`, long},
		"LangChain's tier":   {plain + `,"input_token_details":{"flex_cache_read":600,"flex":400}`, cached + `,"service_tier":"flex"`},
		"Pydantic AI":        {written + `,"details":{"input_tokens":100,"cache_read_input_tokens":600},"requests":3`, written + `,"requests":3`},
		"Vercel":             {`"inputTokens":1000,"outputTokens":50,"inputTokenDetails":{"cacheReadTokens":600,"cacheWriteTokens":300}`, written},
		"Vercel's providers": {`"inputTokens":{"total":1000,"noCache":100,"cacheRead":600,"cacheWrite":300},"outputTokens":{"total":50}`, written},
		"Codex":              {plain + `,"cached_input_tokens":600,"reasoning_output_tokens":20,"total_tokens":1050`, reasoned},
		"Gemini CLI":         {`"input":900,"tool":100,"output":30,"cached":600,"thoughts":20,"total":1050`, reasoned},
		"opencode":           {`"input":400,"output":30,"reasoning":20,"cache":{"read":600,"write":0}`, reasoned},
		"Ollama":             {`"prompt_eval_count":1000,"eval_count":50`, plain},
		"only a total":       {`"total_tokens":1000`, `"input_tokens":1000,"estimated":true`},
	} {
		want := mustDecode(t, usageEvent(c.want))
		for _, fields := range []string{`"usage":{` + c.given + `}`, c.given} {
			got := mustDecode(t, usageEvent(fields))
			if !reflect.DeepEqual(got.AsPart(), want.AsPart()) {
				text, _ := got.Encode()
				t.Errorf("%s: %s reads as %s", name, fields, text)
			}
		}
	}
}

func TestUsageBesideOtherFields(t *testing.T) {
	const advised = `"usage":{"input_tokens":4,"output_tokens":450,"cache_creation_input_tokens":10,"cache_creation":{"ephemeral_1h_input_tokens":10},"speed":"fast","iterations":[
		{"type":"compaction","input_tokens":9000,"output_tokens":700},
		{"type":"message","input_tokens":1,"output_tokens":50},
		{"type":"advisor_message","model":"b","input_tokens":32000,"output_tokens":2000},
		{"type":"message","input_tokens":3,"cache_creation_input_tokens":10,"output_tokens":400}]}`
	for given, want := range map[string]string{
		`"input_tokens":5,"output_tokens":1,"usage":{"prompt_tokens":7,"cost":2}`: `"input_tokens":5,"output_tokens":1,"cost_usd":2`,
		`"cost_usd":1,"cost":2`: `"cost_usd":1`,
		`"tokens":{"input":"900","tool":"100","output":"30","cached":"600","thoughts":"20"}`: `"tokens":{"input":900,"tool":100,"output":30,"cached":600,"thoughts":20}`,
		`"tokens":{"input":"400","output":"30","reasoning":"20","cache":{"read":"600"}}`:     `"tokens":{"input":400,"output":30,"reasoning":20,"cache":{"read":600}}`,
		`"input_tokens":100,"note":"x","input":"2024","output":"42"`:                         `"input_tokens":100,"output":"42"`,
		`"input_tokens":100,"cache_read_tokens":500,"note":"x","input":"a prompt"`:           `"input_tokens":100,"cache_read_tokens":500`,
		`"input_tokens":5,"output_tokens":0,"tokens_per_second":40`:                          `"input_tokens":5`,
		`"byok":true,"upstream_cost_usd":1,"note":"x"`:                                       `"byok":true,"upstream_cost_usd":1`,
		`"max_tokens":4096`:   `"model":null`,
		`"usage":{"units":7}`: `"estimated":true`,
		`"service_tier":{"type":"priority"},"usage_metadata":{"input_tokens":5}`:        `"service_tier":"priority","input_tokens":5`,
		`"parts":[{},{"time":"2026-12-01T00:00:00Z","usage":{"cost":1}},{"model":"b"}]`: `"parts":[{"time":"2026-12-01T00:00:00Z","cost_usd":1},{"model":"b"}]`,
		advised: `"speed":"fast","input_tokens":13,"cache_write_tokens":10,"cache_write_long_tokens":10,"output_tokens":400,"parts":[
			{"speed":"fast","input_tokens":9000,"output_tokens":700},{"speed":"fast","input_tokens":1,"output_tokens":50},{"model":"b","input_tokens":32000,"output_tokens":2000}]`,
		`"cost_usd":1,` + advised: `"cost_usd":1,"speed":"fast","input_tokens":14,"cache_write_tokens":10,"cache_write_long_tokens":10,"output_tokens":450`,
		`"model":"a","usage":{"input_tokens":9,"output_tokens":5,"iterations":[{"type":"message","model":"a","input_tokens":8,"output_tokens":0},
			{"type":"fallback_message","model":"b","input_tokens":9,"output_tokens":5}]}`: `"model":"b","input_tokens":9,"output_tokens":5`,
	} {
		got := mustDecode(t, usageEvent(given))
		if !reflect.DeepEqual(got, mustDecode(t, usageEvent(want))) {
			text, _ := got.Encode()
			t.Errorf("%s reads as %s", given, text)
		}
	}
}

func TestUsageThatCannotBeChargedIsRefusedByName(t *testing.T) {
	for given, want := range map[string]string{
		`"cost_usd":1e400`:                      "cost_usd: is past the limit of $100000",
		`"cost_usd":100000.01`:                  "cost_usd: is past the limit",
		`"byok":true,"upstream_cost_usd":1e12`:  "upstream_cost_usd: is past the limit",
		`"cost":1e400`:                          "cost: is past the limit",
		`"usage":{"cost":{"total_cost":1e9}}`:   "usage: total_cost: is past the limit",
		`"usage":{"cost_in_usd_ticks":1e30}`:    "cost_in_usd_ticks: is past the limit",
		`"parts":[{"cost_usd":1e400}]`:          "parts: cost_usd: is past the limit",
		`"output_tokens":1000000001`:            "output_tokens: is past the limit of 1000000000",
		`"usage":{"prompt_tokens":1e18}`:        "usage: prompt_tokens: is past the limit",
		`"web_searches":1e9`:                    "web_searches: is past the limit",
		`"cost_usd":-0.1`:                       "cost_usd: must not be negative",
		`"prompt_tokens":-1`:                    "prompt_tokens: must not be negative",
		`"input_tokens":1.5`:                    "whole number",
		`"cost":"secret"`:                       "cost: must be a plain decimal",
		`"tokens_in":5,"tokens_out":1`:          `"tokens_out" cannot be read`,
		`"input_tokens":5,"generated_tokens":1`: `"generated_tokens" cannot be read`,
		`"cost_cents":"12"`:                     `"cost_cents" cannot be read`,
		`"cost":{"amount":1}`:                   `"cost" cannot be read`,
		`"usage":"secret"`:                      `"usage" cannot be read`,
		`"usage":[{"prompt_tokens":1}]`:         `"usage" cannot be read`,
		`"parts":[1]`:                           "parts: must be a list of objects",
		`"parts":[{}` + strings.Repeat(`,{"model":"m"}`, MaxParts+1) + `]`: "may have 10000",
		strings.Repeat(`"parts":[{`, 5) + strings.Repeat(`}]`, 5):          "nested more than 4",
	} {
		_, err := Decode(usageEvent(given))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.200s: %v, want %q", given, err, want)
		}
	}
}

func TestStoredSumsMayPassTheLimitOfOneEvent(t *testing.T) {
	var sum Money
	if err := sum.UnmarshalJSON([]byte("9223372036.854775807")); err != nil || sum != MaxMoney {
		t.Fatal(sum, err)
	}
}

// Whatever a usage object holds, reading it twice changes nothing, so a relay may decode and encode.
func TestUsageIsReadOnce(t *testing.T) {
	names := rapid.SampledFrom([]string{"prompt_tokens", "input_tokens", "output_tokens", "total_tokens", "cached_tokens", "cost",
		"cache_read_input_tokens", "cache_creation_input_tokens", "reasoning_tokens", "thoughtsTokenCount", "iterations", "cacheDetails", "x"})
	seeded.Check(t, func(t *rapid.T) {
		var members []string
		for _, name := range rapid.SliceOfN(names, 0, 6).Draw(t, "names") {
			value := fmt.Sprint(rapid.IntRange(0, 2000).Draw(t, "count"))
			if rapid.IntRange(0, 5).Draw(t, "odd") == 5 {
				value = jsonValue(t, 2)
			}
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
		first, err := Decode(usageEvent(`"usage":{` + strings.Join(members, ",") + `}`))
		if err != nil {
			return
		}
		text, _ := first.Encode()
		second, err := Decode(text)
		if err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%s became %+v, %v", text, second, err)
		}
		if !first.HasUsage() && !first.Estimated {
			t.Fatalf("%v is free", members)
		}
	})
}

func TestSetUsageCopiesEveryFieldOfABill(t *testing.T) {
	var from, to Event
	fields := reflect.ValueOf(&from).Elem()
	first, _ := fields.Type().FieldByName("Provider")
	last, _ := fields.Type().FieldByName("Estimated")
	for i := first.Index[0]; i <= last.Index[0]; i++ {
		switch field := fields.Field(i).Addr().Interface().(type) {
		case *string:
			*field = "x"
		case *int64:
			*field = 1
		case *bool:
			*field = true
		case **Money:
			*field = new(Dollar)
		}
	}
	to.SetUsage(&from)
	if !reflect.DeepEqual(to, from) {
		t.Errorf("%+v, want %+v", to, from)
	}
}
