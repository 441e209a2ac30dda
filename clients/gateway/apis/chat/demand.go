package chat

import "github.com/doomstop/doomstop/clients/gateway/wire"

func (API) Measure(r *wire.Request) error {
	d := &r.Demand
	d.AgentTools = r.Field("functions").Get("0").Exists()
	d.Predicted = int64(len(r.Field("prediction").Raw))
	return nil
}
