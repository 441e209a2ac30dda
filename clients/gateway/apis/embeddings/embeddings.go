// Package embeddings owns the proxying of OpenAI's embeddings.
package embeddings

import (
	"errors"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// API implements wire.API. Its keys and its errors are those of Chat Completions.
type API struct{ chat.API }

var route = wire.Route{
	Name:      "embeddings",
	Paths:     []wire.Path{{Method: "POST", Pattern: "/embeddings", Use: wire.Metered}},
	Aside:     true,
	BulkField: "data",
}

func (API) Route() *wire.Route { return &route }

func (API) AskForUsage(*wire.Ask) bool { return false }

// Measure takes a text, a list of token numbers, or a list of either. The model writes nothing.
func (API) Measure(r *wire.Request) error {
	input := r.Field("input")
	if !input.Exists() {
		return errors.New("input must hold what is to be embedded")
	}
	r.Demand.Capped = true
	for prompt := range rawjson.Elements(input) {
		r.Demand.Prompts++
		if prompt.IsObject() || prompt.IsArray() && strings.ContainsAny(prompt.Raw, `{"`) {
			r.LacksBound("an input that is not text")
		}
	}
	return nil
}
