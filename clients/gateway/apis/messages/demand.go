package messages

import "github.com/doomstop/doomstop/clients/gateway/wire"

func (API) Measure(r *wire.Request) error {
	d := &r.Demand
	r.Continues = r.Field("thread").Get("previous_message_id").Str
	d.Hosted.CapHoldsForEachCall = true

	fallbacks := r.Field("fallbacks")
	if !fallbacks.IsArray() {
		return nil
	}
	r.AddModels(fallbacks)
	for _, fallback := range fallbacks.ForEach {
		d.Attempts = min(d.Attempts+1, wire.MaxModels)
		d.FallbackCap = min(max(d.FallbackCap, fallback.Get("max_tokens").Int()), wire.MaxOutputTokens)
		if fallback.Get("speed").Str == "fast" {
			d.Speed = "fast"
		}
	}
	return nil
}
