package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sort"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

const (
	// creditWait is how long a request waits for credit that others hold.
	creditWait = 5 * time.Second

	// leastOutput is the smallest cap that is worth sending for a caller who set none.
	leastOutput = 1024
	// usualOutputLimit is the most that current models write. Providers refuse a higher cap.
	usualOutputLimit = 128_000
	// likelyOutput is the most that is charged for a reply that never arrived.
	likelyOutput = 4096

	// The range of the limits that the gateway sets on hosted tools.
	mostToolUses      = 10
	leastResultTokens = 8000
	mostResultTokens  = 48_000
)

// budgetedFor reports whether a budget limits a request that any of some models may answer.
func (x *exchange) budgetedFor(models ...string) bool {
	return x.ownBudget.Limits() || x.settings.Limits(x.key, models)
}

func (a *ask) budgeted() bool { return a.x.budgetedFor(a.answering()...) }

// answering lists the models that the ask may be billed as. An alias or a deployment shows which one
// it stands for only in its replies.
func (a *ask) answering() []string {
	if router := a.x.request.Demand.Router; router != "" && slices.Contains(a.models, router) {
		return []string{policy.AnyModel}
	}
	if a.answeredBy != "" {
		return append(slices.Clip(a.models), a.answeredBy)
	}
	return a.models
}

func (a *ask) escalated() bool { return !slices.Equal(a.models, a.x.request.Demand.Models) }

type providerKey struct {
	settings *policy.Settings
	url      string
}

// providerOf names an upstream as the price list does. Finding that takes many patterns.
func (x *exchange) providerOf(u *upstream) string {
	key := providerKey{x.settings, u.URL}
	name, found := x.g.providers.Get(key)
	if !found {
		name = x.settings.ProviderAt(u.URL)
		x.g.providers.Add(key, name)
	}
	return name
}

// admit chooses the upstream, and reserves the worst case.
func (a *ask) admit() *refusal {
	x := a.x
	var refusal *refusal
	if a.upstream, refusal = x.config.upstreamFor(x.api, a.models[0]); refusal != nil {
		return refusal
	}
	a.provider = x.providerOf(a.upstream)
	a.quirks, _ = x.g.quirks.get(x.key, a.topic())
	past, _ := x.g.overruns.get(x.key, a.topic())
	a.answeredBy = past.model
	return a.reserve()
}

// reserve chooses the ask's limits, and reserves all that it can cost under them. Every request
// that goes upstream has passed here, with the very limits that it is sent with.
func (a *ask) reserve() *refusal {
	x := a.x
	if refusal := a.checkBounded(); refusal != nil {
		return refusal
	}
	a.findWorstCase()
	least, most := a.limitRange()
	request := ledger.Request{Estimate: a.usageEvent(), Models: a.answering(), OwnBudget: x.ownBudget, Least: a.cost(least)}
	request.Most = request.Least
	if most != least {
		request.Most = a.cost(most)
	}
	request.Estimate.Model = a.worst.dearest
	request.Estimate.InputTokens = a.likelyInput()
	request.Estimate.OutputTokens = min(most.output, likelyOutput) * x.request.Demand.Choices

	ctx, cancel := context.WithTimeout(x.r.Context(), creditWait)
	defer cancel()
	var err error
	if a.charge, err = x.g.ledger.Admit(ctx, request); err != nil {
		return x.unreserved(err, request.Least)
	}
	if x.gone() {
		a.release()
		return abandoned()
	}

	a.limits = most
	a.cap = a.capFor(most)
	if reserved := a.charge.Reserved(); least != most && reserved < request.Most {
		a.limits = a.limitsFor(reserved, least, most)
		a.cap = a.capFor(a.limits)
		x.g.ledger.Shrink(a.charge, a.cost(a.limits))
	}
	return nil
}

// release gives back the reservation of an ask that has cost nothing.
func (a *ask) release() {
	if a.charge != nil {
		a.x.g.ledger.Release(a.charge)
		a.charge = nil
	}
}

// checkBounded refuses, for a key with a budget, what has no worst case.
func (a *ask) checkBounded() *refusal {
	demand := &a.x.request.Demand
	priced := func(model string) bool { return a.x.settings.PriceSource(a.provider, model) == prices.FromPolicy }
	unbounded := func(format string, args ...any) *refusal {
		return refuse(http.StatusBadRequest, "unbounded_request", format, args...)
	}
	switch {
	case !a.budgeted():
	case demand.Unbounded != "":
		return unbounded("the cost of %.120s has no known limit, so a key with a budget cannot use it. "+
			"An operator who knows the limit can add it under profiles in the gateway's file", demand.Unbounded)
	case demand.Router != "" && demand.MaxOutputPrice == 0 && !priced(demand.Router):
		return unbounded("%.80q may choose any model, so a key with a budget must set provider.max_price.prompt and .completion", demand.Router)
	case a.quirks.noToolLimit && demand.Hosted.SetsSharedField():
		return unbounded("the upstream refuses %s, so its own tools have no limit, and a key with a budget cannot use them", demand.Hosted.SharedField)
	}
	return nil
}

// limitRange returns the tightest limits that are worth sending, and the widest that are of use.
// They differ only where the caller has set none.
func (a *ask) limitRange() (least, most limits) {
	w := &a.worst
	demand := &a.x.request.Demand
	most.tools = wire.ToolLimits{Uses: 1, ResultTokens: leastResultTokens}
	least.tools = most.tools
	if demand.Hosted.Any() {
		most.tools = wire.ToolLimits{Uses: mostToolUses, ResultTokens: mostResultTokens}
	}

	switch {
	case demand.Capped && max(demand.Cap, demand.FallbackCap) == 0: // the model writes nothing
	case w.ignoresCap, a.takesNoCap() && !demand.Capped:
		most.output = w.window
		least.output = most.output
	case demand.Capped:
		most.output = min(max(demand.Cap, demand.FallbackCap), w.window)
		least.output = most.output
	case a.x.config.DefaultMaxTokens > 0:
		most.output = min(a.x.config.DefaultMaxTokens, cmp.Or(a.quirks.outputLimit, w.window))
		least.output = most.output
	default:
		most.output = cmp.Or(a.quirks.outputLimit, w.sizes.OutputTokens, w.window)
		if demand.Hosted.Any() { // each use reads the output again, so a whole window would be dear
			most.output = min(most.output, usualOutputLimit)
		}
		least.output = min(demand.Thinking+leastOutput, most.output)
	}
	if !a.budgeted() {
		return most, most
	}
	return least, most
}

func (a *ask) takesNoCap() bool { return a.quirks.noCap || len(a.x.api.Route().CapFields) == 0 }

// limitSteps is how finely the range of limits is divided.
const limitSteps = 1 << 12

// limitsFor returns the widest limits that a credit pays for. The output widens sooner than the
// tools do, since a reply that is cut short is of less use than one with fewer searches.
func (a *ask) limitsFor(credit events.Money, least, most limits) limits {
	if least.output < most.output {
		most.output = max(least.output, min(most.output, usualOutputLimit))
	}
	between := func(low, high int64, step int) int64 { return low + (high-low)*int64(step)/limitSteps }
	at := func(step int) limits {
		toolStep := step * step / limitSteps
		l := limits{output: between(least.output, most.output, min(2*step, limitSteps))}
		l.tools.Uses = between(least.tools.Uses, most.tools.Uses, toolStep)
		// A tool's limits may be a part of the prompt's cached start, so they take few values.
		l.tools.ResultTokens = between(least.tools.ResultTokens, most.tools.ResultTokens, toolStep)
		l.tools.ResultTokens -= l.tools.ResultTokens % leastResultTokens
		return l
	}
	affordable := sort.Search(limitSteps, func(step int) bool { return a.cost(at(step+1)) > credit })
	return at(affordable)
}

// capFor returns the output cap that the upstream must be told, or 0 for none. Nothing but the
// context window is trusted to limit a reply that has no cap.
func (a *ask) capFor(l limits) int64 {
	demand := &a.x.request.Demand
	configured := a.x.config.DefaultMaxTokens
	switch {
	case demand.Capped:
		return demand.Cap
	case a.takesNoCap():
		return 0
	case configured > 0:
		return min(configured, cmp.Or(a.quirks.outputLimit, configured))
	case !a.budgeted(), l.output >= a.worst.window:
		return 0
	}
	return l.output
}
