package responses

import (
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// Compact is the request that has the model sum a history up. It takes no cap on its output.
type Compact struct{ API }

var compactRoute = wire.Route{
	Name:         route.Name,
	Paths:        []wire.Path{{Method: "POST", Pattern: "/responses/compact", Use: wire.Metered}},
	HistoryField: route.HistoryField,
	Aside:        true,
	OwnMark:      ownItem,
}

func (Compact) Route() *wire.Route { return &compactRoute }

func (c Compact) Measure(r *wire.Request) error {
	err := c.API.Measure(r)
	r.Demand.Hosted = wire.HostedTools{} // it takes no limit on them, and runs none
	r.RunsNoTools = true
	return err
}

// Split finds no parts, since the items of the reply are a history, and ask nothing of the agent.
func (Compact) Split(gjson.Result) []wire.Part { return nil }
