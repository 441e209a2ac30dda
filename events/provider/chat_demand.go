package provider

func (Chat) measure(r *Request) {
	d := &r.Demand
	d.AgentTools = r.Field("functions").Get("0").Exists()
	d.Predicted = int64(len(r.Field("prediction").Raw))
}
