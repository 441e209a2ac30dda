package gateway

import (
	"cmp"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/chat"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	// hiddenTokensPerSecond is the pace assumed for output that the gateway cannot see:
	// reasoning, or a reply that never arrived.
	hiddenTokensPerSecond = 200
	// overrunMemory is how long a reply that cost more than its worst case raises later ones.
	overrunMemory = time.Hour
)

// An overrun is the most by which a provider has lately billed a key above the priced worst case.
type (
	overrun struct {
		amount events.Money
		at     time.Time
	}
	overrunKey struct{ tenant, keyID, model string }
)

func (x *exchange) overrunKey() overrunKey {
	return overrunKey{x.key.Tenant, x.key.KeyID, x.request.Models[0]}
}

// worstCase prices the request, as edited, and returns the usage to charge if nothing more is learned.
func (x *exchange) worstCase() *events.Event {
	x.bound = x.request.Bound(x.g.allowances())
	x.priced, x.dearest = worstPrice(x.settings, x.request, x.bound)
	cost := x.priced
	if over, ok := x.g.overruns.Get(x.overrunKey()); ok && time.Since(over.at) < overrunMemory {
		cost = events.Sum(cost, over.amount)
	}
	worst := x.event(events.Usage, x.id)
	worst.Model, worst.InputTokens, worst.OutputTokens, worst.Cost = x.dearest, x.bound.Input, x.bound.Output, &cost
	return worst
}

// worstPrice is the cost at the dearest of the request's models, with all input at its dearest rate.
func worstPrice(settings *policy.Settings, request *chat.Request, bound chat.Tokens) (worst events.Money, model string) {
	for _, name := range request.Models {
		price, _ := settings.Price(name)
		if request.LongCache {
			price.Input = events.Sum(price.Input, price.Input)
		}
		price.Input = max(price.Input, price.CacheRead, price.CacheWrite)
		if cost := price.Cost(bound.Input, bound.Output, 0, 0); cost >= worst {
			worst, model = cost, name
		}
	}
	return atTier(request, worst), model
}

// atTier counts the priority tier at 2.5 times the list price.
func atTier(request *chat.Request, cost events.Money) events.Money {
	if request.Priority {
		return events.Sum(events.Sum(cost, cost), cost/2)
	}
	return cost
}

// usage is what the request used, as reported or else estimated. It is nil if nothing was billed.
func (x *exchange) usage() *events.Event {
	used, reply := x.event(events.Usage, x.id), &x.reply
	whole := x.complete || reply.Done
	switch reported := reply.Usage; {
	case reported != nil && (whole || reply.Finished):
		used.InputTokens, used.OutputTokens = reported.InputTokens, reported.OutputTokens
		used.CacheReadTokens, used.CacheWriteTokens = reported.CacheReadTokens, reported.CacheWriteTokens
		used.Cost, used.BYOK, used.UpstreamCost = reported.Cost, reported.BYOK, reported.UpstreamCost
	case !x.sent.Load(), x.status >= 300, reply.Failure != nil && reply.EstimateOutput() == 0:
		return nil
	default:
		output := max(reply.EstimateOutput(), int64(time.Since(x.began).Seconds()*hiddenTokensPerSecond)*x.request.Choices)
		if !whole && !reply.Finished && x.abandoned.Load() && x.billsToTheEnd() {
			output = x.bound.Output
		}
		used.InputTokens, used.OutputTokens = x.request.EstimateInput(x.g.allowances()), min(output, x.bound.Output)
		x.g.metrics.estimated.Inc()
	}
	// A provider may answer under a name that has no price, or a dearer one's, when the
	// name asked for has the price that the operator meant.
	used.Model = x.dearest
	if _, known := x.settings.Price(x.dearest); !known || len(x.request.Models) > 1 {
		used.Model = cmp.Or(identifier(reply.Model), x.dearest)
	}
	if used.Cost == nil && x.request.Priority {
		used.Cost = new(atTier(x.request, x.settings.Charge(used).Cost))
	}
	x.noteOverrun(x.settings.Charge(used).Cost)
	return used
}

// noteOverrun makes later reservations cover a provider that bills above the policy's prices.
func (x *exchange) noteOverrun(cost events.Money) {
	if cost <= x.priced {
		return
	}
	x.g.metrics.overruns.Inc()
	over, ok := x.g.overruns.Get(x.overrunKey())
	if !ok || time.Since(over.at) >= overrunMemory {
		over.amount = 0
		x.g.log.Warn("a reply cost more than its worst case; set the model's real price under prices in the policy",
			"model", events.Printable(x.request.Models[0]), "key_id", x.key.KeyID, "worst_case_usd", x.priced, "cost_usd", cost)
	}
	if cost-x.priced >= over.amount {
		x.g.overruns.Add(x.overrunKey(), overrun{cost - x.priced, time.Now()})
	}
}
