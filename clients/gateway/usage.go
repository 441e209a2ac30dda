package gateway

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/processor/prices"
)

const (
	// hiddenTokensPerSecond is the pace assumed for output that the gateway cannot see:
	// reasoning, or a reply that never arrived.
	hiddenTokensPerSecond = 200
	// surpriseMemory is how long a reply that was dearer than foreseen raises later worst cases.
	surpriseMemory = time.Hour
)

func (a *ask) usageEvent() *events.Event {
	e := a.x.event(events.Usage, a.id)
	e.Step = events.Step(a.id)
	e.Provider = a.provider
	return e
}

// settle ends the charge, and reports the step.
func (a *ask) settle() {
	x := a.x
	a.reportProviderLimit()
	a.verdict.withheld = make([]bool, len(a.reply.Calls))
	if !a.billed() {
		x.g.ledger.Release(a.charge)
		return
	}
	a.notePromptCount()
	if x.run == nil && a.succeeded() && len(a.reply.Calls) > 0 {
		x.beginRun(a.reply.Calls[0])
	}
	used := a.usage()
	a.noteSurprise(used)
	if x.run == nil {
		x.g.ledger.Settle(a.charge, used)
		return
	}
	x.run.reportStep(a, used)
}

func (a *ask) status() int {
	if a.response == nil {
		return 0
	}
	return a.response.StatusCode
}

// reportProviderLimit reports an upstream that has run out of credit itself.
func (a *ask) reportProviderLimit() {
	failure := *cmp.Or(a.reply.Failure, &provider.Failure{})
	if a.status() >= 300 || failure.Status == 0 {
		failure.Status = a.status()
	}
	if failure.Status == http.StatusPaymentRequired || failure.LimitSource != "" {
		failure.Message = a.upstream.scrub(failure.Message)
		a.x.reportLimit(failure)
	}
}

func (a *ask) billed() bool {
	failedAtOnce := a.reply.Failure != nil && a.seenOutput() == 0
	return a.reply.Usage != nil || a.sent.Load() && a.status() < 300 && !failedAtOnce
}

// seenOutput is the likely count of the tokens that have arrived.
func (a *ask) seenOutput() int64 {
	tokens := a.reply.Size() / bytesPerToken
	if a.stream != nil {
		tokens = max(tokens, a.stream.Pieces())
	}
	return tokens
}

func (a *ask) billedOutput() int64 {
	if a.reply.Usage != nil {
		return a.reply.Usage.OutputTokens
	}
	return a.seenOutput()
}

// usage is what the ask used, as reported or else estimated.
func (a *ask) usage() *events.Event {
	used := a.usageEvent()
	reported := a.reply.Usage
	demand := a.x.request.Demand
	if reported != nil {
		used.SetUsage(reported)
		used.Provider = cmp.Or(a.provider, used.Provider)
	}
	used.Model = strings.Clone(a.billedModel(cmp.Or(used.Model, a.reply.Model)))
	// A reply that does not say how it was served is taken to be served as asked.
	if tier := a.x.request.Field("service_tier").Str; used.ServiceTier == "" && (tier == "priority" || strings.HasSuffix(tier, "fast")) {
		used.ServiceTier = strings.Clone(identifier(tier))
	}
	if used.Speed == "" && a.x.request.Field("speed").Str == "fast" {
		used.Speed = "fast"
	}
	ended := a.finished.Load() || a.complete && (a.reply.Failure == nil || a.stream == nil)
	if reported != nil && ended {
		return used
	}

	a.x.g.metrics.estimated.Inc()
	used.Estimated = true
	used.Cost = nil
	used.InputTokens = cmp.Or(used.InputTokens, a.likelyInput())
	hidden := int64(time.Since(a.began).Seconds()*hiddenTokensPerSecond) * demand.Choices
	output := max(used.OutputTokens, a.seenOutput(), hidden)
	most := a.worst.output
	if !ended && a.abandoned.Load() && a.billsToTheEnd() {
		output = max(output, min(most, cmp.Or(a.worst.cap, likelyOutput))*demand.Choices)
	}
	used.OutputTokens = min(output, most*demand.Choices)
	return used
}

// billedModel chooses between the name asked for and the one that the reply gives. The reply
// knows of fallbacks and snapshots. The request knows of regions, and of deployments that the
// policy prices.
func (a *ask) billedModel(replied string) string {
	settings := a.x.settings
	source := func(model string) prices.Source { return settings.PriceSource(a.provider, model) }
	if replied == "" {
		return a.worst.dearest
	}
	replied = identifier(replied)
	asked := a.models[0]
	if len(a.models) > 1 || asked == a.x.request.Demand.Router {
		if source(replied) == prices.FromFallback {
			return a.worst.dearest
		}
		return replied
	}
	free := settings.Ceiling(prices.Request{Provider: a.provider, Model: asked, Time: time.Now()}).Output == 0
	switch {
	case source(asked) == prices.FromFallback:
		return replied
	case source(replied) == prices.FromFallback, narrows(asked, replied):
		return asked
	case source(asked) == prices.FromPolicy && source(replied) != prices.FromPolicy && (!free || narrows(replied, asked)):
		return asked
	}
	return replied
}

// narrows reports whether a name is a model's with a vendor or a region before it, or with a
// date, a version or a variant after it. gpt-5-mini is another model than gpt-5.
func narrows(name, model string) bool {
	before, after, found := strings.Cut(name, model)
	version := strings.TrimPrefix(strings.TrimPrefix(after, "-"), "v")
	dated := len(version) > 2 && strings.HasPrefix(after, "-") && strings.Trim(version, "0123456789-v:") == ""
	prefixed := before == "" || strings.HasSuffix(before, ".") || strings.HasSuffix(before, "/")
	return found && prefixed && (after == "" || after[0] == ':' || after[0] == '@' || dated)
}

// A surprise is a way in which a provider has lately billed a key that its request did not show.
type surprise struct {
	model, tier, speed, region string
	surcharge                  events.Money
	at                         time.Time
}

type surpriseKey struct {
	key   owner
	model string
}

func (s surprise) served(way prices.Request) prices.Request {
	way.Model = s.model
	way.ServiceTier = s.tier
	way.Speed = s.speed
	way.Region = s.region
	return way
}

func (a *ask) lastSurprise() (surprise, bool) {
	past, found := a.x.g.surprises.Get(surpriseKey{a.x.key, a.models[0]})
	return past, found && time.Since(past.at) < surpriseMemory
}

// noteSurprise makes later worst cases cover a dearer model or tier than was asked for, and a
// bill above the policy's prices.
func (a *ask) noteSurprise(used *events.Event) {
	x := a.x
	now := surprise{
		model:  used.Model,
		tier:   strings.Clone(used.ServiceTier),
		speed:  strings.Clone(used.Speed),
		region: strings.Clone(used.Region),
		at:     time.Now(),
	}
	way := prices.Request{Provider: a.provider, Time: now.at, InputTokens: a.worst.prompt}
	rates := x.settings.Ceiling(now.served(way))
	dearerWay := rates.Input > a.worst.rates.Input || rates.Output > a.worst.rates.Output
	cost := x.settings.Charge(used).Cost
	worst := a.cost(a.worst.output)
	if !dearerWay && cost <= worst {
		return
	}
	now.surcharge = a.worst.surcharge
	if cost > worst {
		x.g.metrics.overruns.Inc()
		x.g.log.Warn("a reply cost more than its worst case; set the model's real price under prices in the policy",
			"model", events.Printable(a.models[0]), "key_id", x.key.KeyID, "worst_case_usd", worst, "cost_usd", cost)
		now.surcharge += cost - worst
	}
	x.g.surprises.Add(surpriseKey{x.key, strings.Clone(a.models[0])}, now)
}
