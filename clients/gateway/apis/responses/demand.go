package responses

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

func (API) Measure(r *wire.Request) error {
	if input := r.Field("input"); input.Type == gjson.String {
		r.SetHistory(gjson.Parse(`{"role":"user","content":` + input.Raw + `}`))
	}
	r.Continues = cmp.Or(r.Field("previous_response_id").Str, r.Conversation())
	r.StoredPrompt = r.Field("prompt").Exists()
	r.Demand.Hosted.SharedField = "max_tool_calls"
	r.Demand.Hosted.SharedUses = wire.CallerLimit(r.Field("max_tool_calls"))
	return nil
}
