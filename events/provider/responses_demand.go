package provider

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

func (Responses) measure(r *Request) {
	if input := r.Field("input"); input.Type == gjson.String {
		r.History = []gjson.Result{gjson.Parse(`{"role":"user","content":` + input.Raw + `}`)}
	}
	r.Continues = cmp.Or(r.Field("previous_response_id").Str, r.Conversation())
	r.Demand.Hosted.SharedField = "max_tool_calls"
	r.Demand.Hosted.sharedUses = callerLimit(r.Field("max_tool_calls"))
}

// StoredID is the provider's own id for a reply, whatever the gateway has added to it.
func StoredID(id string) string {
	own, _, _ := strings.Cut(id, withheldMark)
	return own
}
