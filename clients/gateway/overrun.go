package gateway

import (
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

// An overrun is a way in which a provider has lately billed a key that its request did not show.
type overrun struct {
	model, tier, speed, region string
	surcharge                  events.Money
}

func (o overrun) served(way prices.Request) prices.Request {
	way.Model = o.model
	way.ServiceTier = o.tier
	way.Speed = o.speed
	way.Region = o.region
	return way
}

// noteOverrun makes later worst cases cover a dearer model or tier than was asked for, a model
// with budgets of its own, and a bill above the policy's prices.
func (a *ask) noteOverrun(used *events.Event) {
	x := a.x
	now := overrun{
		model:     used.Model,
		tier:      strings.Clone(used.ServiceTier),
		speed:     strings.Clone(used.Speed),
		region:    strings.Clone(used.Region),
		surcharge: a.worst.surcharge,
	}
	foreseen := a.rates(a.worst.prompt)
	served := x.settings.Ceiling(now.served(prices.Request{Provider: a.provider, Time: a.began, InputTokens: a.worst.prompt}))
	dearerWay := served.Input > foreseen.Input || served.Output > foreseen.Output
	cost := x.settings.Charge(used).Cost
	worst := a.charge.Reserved()
	otherBudgets := x.settings.PayerOf(x.key, append(slices.Clip(a.models), used.Model)) != x.settings.PayerOf(x.key, a.models)
	if !dearerWay && !otherBudgets && cost <= worst {
		return
	}
	if cost > worst {
		x.g.metrics.overruns.Inc()
		x.g.log.Warn("a reply cost more than its worst case; set the model's real price under prices in the policy",
			"model", events.Printable(a.models[0]), "key_id", x.key.KeyID, "worst_case_usd", worst, "cost_usd", cost)
		now.surcharge += cost - worst
	}
	x.g.overruns.add(x.key, a.topic(), now)
}
