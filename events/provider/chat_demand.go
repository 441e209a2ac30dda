package provider

func (Chat) measure(r *Request) {
	d := &r.Demand
	d.AgentTools = r.Field("functions").Get("0").Exists()
	d.Predicted = int64(len(r.Field("prediction").Raw))
	for _, modality := range r.Field("modalities").ForEach {
		if modality.Str != "text" {
			d.Unmeterable = modality.String() + " output"
		}
	}
	for _, tool := range r.Field("tools").ForEach {
		if d.addTool(tool.Get("type").Str) {
			d.addOpenSearch()
		}
	}
	if r.Field("web_search_options").Exists() || r.Field("search_parameters").Exists() {
		d.addOpenSearch()
	}
}
