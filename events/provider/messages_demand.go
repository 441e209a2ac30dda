package provider

func (Messages) measure(r *Request) {
	d := &r.Demand
	r.Continues = r.Field("thread").Get("previous_message_id").Str
	d.Hosted.CapHoldsForEachCall = true

	fallbacks := r.Field("fallbacks")
	if !fallbacks.IsArray() {
		return
	}
	r.addModels(fallbacks)
	for _, fallback := range fallbacks.ForEach {
		d.Attempts = min(d.Attempts+1, maxModels)
		d.FallbackCap = min(max(d.FallbackCap, fallback.Get("max_tokens").Int()), MaxOutputTokens)
		if fallback.Get("speed").Str == "fast" {
			d.Speed = "fast"
		}
	}
}
