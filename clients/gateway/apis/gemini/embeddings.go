package gemini

import (
	"iter"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// Embeddings is the requests that embed contents. The model writes nothing.
type Embeddings struct{ API }

var embeddingsRoute = wire.Route{
	Name: route.Name,
	Paths: []wire.Path{
		{Method: "POST", Pattern: "/models/{model}:embedContent", Use: wire.Metered},
		{Method: "POST", Pattern: "/models/{model}:batchEmbedContents", Use: wire.Metered},
	},
	KeyHeader: route.KeyHeader,
	Aside:     true,
	BulkField: "embeddings",
}

func (Embeddings) Route() *wire.Route { return &embeddingsRoute }

func (Embeddings) Measure(r *wire.Request) error {
	r.Demand.Capped = true
	measure := func(request iter.Seq2[string, gjson.Result]) {
		r.Demand.Prompts++
		if content := find(request, "content"); content.err != nil || !onlyText(content.value) {
			r.LacksBound("an input that is not text")
		}
	}
	measure(r.Fields)
	batch := find(r.Fields, "requests")
	for request := range rawjson.Elements(batch.value) {
		measure(fieldsOf(request))
	}
	return batch.err
}
