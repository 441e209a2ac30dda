package provider

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

type reply struct {
	ID    string  `json:"id"`
	Model string  `json:"model"`
	Usage *counts `json:"usage"`
	// The last event of a Responses stream wraps the reply.
	Response *reply `json:"response"`
}

type counts struct {
	Prompt        int64   `json:"prompt_tokens"`
	Completion    int64   `json:"completion_tokens"`
	PromptDetails details `json:"prompt_tokens_details"`

	Input        int64   `json:"input_tokens"`
	Output       int64   `json:"output_tokens"`
	InputDetails details `json:"input_tokens_details"`

	// Anthropic leaves these two out of input_tokens.
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`

	Cost        *events.Money `json:"cost"`
	BYOK        bool          `json:"is_byok"`
	CostDetails struct {
		Upstream *events.Money `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

type details struct {
	Read  int64 `json:"cached_tokens"`
	Write int64 `json:"cache_write_tokens"`
}

// Read returns a usage event with no session or step, and whether the reply held usage.
func Read(body []byte) (events.Event, bool) {
	var r reply
	err := json.Unmarshal(body, &r, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if r.Response != nil {
		r = *r.Response
	}
	e := events.Event{Type: events.Usage, Model: r.Model, ResponseID: r.ID}
	u := r.Usage
	if err != nil || u == nil {
		return e, false
	}
	e.InputTokens = max(0, cmp.Or(u.Prompt, u.Input+u.CacheRead+u.CacheWrite))
	e.OutputTokens = max(0, cmp.Or(u.Completion, u.Output))
	e.CacheReadTokens = max(0, cmp.Or(u.PromptDetails.Read, u.InputDetails.Read, u.CacheRead))
	e.CacheWriteTokens = max(0, cmp.Or(u.PromptDetails.Write, u.InputDetails.Write, u.CacheWrite))
	e.Cost = u.Cost
	if u.BYOK {
		e.BYOK, e.UpstreamCost = true, u.CostDetails.Upstream
	}
	return e, true
}

// ReadUsage is Read for a bare usage object.
func ReadUsage(object []byte) (events.Event, bool) {
	return Read([]byte(`{"usage":` + string(object) + `}`))
}
