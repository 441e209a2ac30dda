package gateway

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider/profile"
)

const (
	// The likely and the highest pace, in tokens a second, of output that the gateway cannot
	// see: reasoning, or a reply that never arrived. A host's profile may give a lower highest.
	likelyPace  = 200
	fastestPace = 3000
	// stoppingTime is how long an upstream that stops at a hang-up may take to notice one.
	stoppingTime = 2 * time.Second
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
	if a.charge == nil || a.free() {
		a.release()
		return
	}
	a.notePromptCount()
	a.noteStoredHistory()
	if x.run == nil && a.succeeded() && len(a.reply.Calls) > 0 {
		x.beginRun(a.reply.Calls[0])
	}
	used := a.usage()
	a.noteOverrun(used)
	if x.run == nil {
		a.pay(used)
		return
	}
	x.run.reportStep(a, used)
}

// pay charges an ask its usage. A reservation shrinks only on evidence, so whatever else the
// provider may have billed stays held.
func (a *ask) pay(used *events.Event) {
	ledger := a.x.g.ledger
	if a.metered() {
		ledger.Settle(a.charge, used)
		return
	}
	oneCall := !a.worst.hosted.Any() && a.x.request.Demand.Attempts == 1
	if a.stoppedByHangUp() && oneCall {
		ledger.Shrink(a.charge, a.mostUntilNow(used))
	}
	ledger.SettleEstimate(a.charge, used)
}

// mostUntilNow is the worst case of a reply that the upstream has just stopped writing.
func (a *ask) mostUntilNow(used *events.Event) events.Money {
	pace := cmp.Or(a.upstream.host.TokensPerSecond, fastestPace)
	hidden := int64((time.Since(a.began) + stoppingTime).Seconds() * float64(pace))
	written := a.limits
	written.output = min(written.output, a.seenBytes()+hidden)
	if reported := a.reply.Usage; reported == nil || reported.InputTokens == 0 {
		return a.cost(written)
	}
	most := *used // its input is as the stream's start reported it
	most.OutputTokens = max(used.OutputTokens, a.most(written).output)
	return events.Sum(a.x.settings.Charge(&most).Cost, a.worst.surcharge)
}

// metered reports whether the provider has said what the whole reply cost. A running count in a
// stream that was cut does not say so, and nor does usage that leaves out the input or the output.
func (a *ask) metered() bool {
	reported := a.reply.Usage
	if reported == nil || reported.Estimated || a.stream != nil && !a.stream.UsageIsFinal() {
		return false
	}
	if reported.Cost != nil || len(reported.Parts) > 0 {
		return true
	}
	input, output := reported.Tokens()
	wrote := a.reply.Text != "" || a.reply.ShowsWork()
	return input > 0 && (output > 0 || !wrote)
}

// free reports whether there is evidence that an ask cost nothing: it never left, or the upstream
// answered with an error before any output.
func (a *ask) free() bool {
	failedAtOnce := a.reply.Failure != nil && a.seenBytes() == 0 && !a.reply.ShowsWork()
	return !a.metered() && (!a.sent.Load() || a.status() >= 300 || failedAtOnce)
}

func (a *ask) status() int {
	if a.response == nil {
		return 0
	}
	return a.response.StatusCode
}

// reportProviderLimit reports an upstream that has run out of credit itself.
func (a *ask) reportProviderLimit() {
	failure := *cmp.Or(a.reply.Failure, &wire.Failure{})
	if a.status() >= 300 || failure.Status == 0 {
		failure.Status = a.status()
	}
	if a.reply.Failure != nil && failure.LimitSource == "" {
		words := failure.Codes + "\n" + failure.Message
		if known := a.x.config.known.Complaint(profile.OutOfCredit, words[:min(len(words), maxComplaint)]); known != nil {
			failure.LimitSource = cmp.Or(known.LimitSource, string(known.Means))
		}
	}
	if failure.Status == http.StatusPaymentRequired || failure.LimitSource != "" {
		failure.Message = a.upstream.scrub(failure.Message)
		a.x.reportLimit(failure)
	}
}

// seenBytes is how much of what the model wrote has arrived.
func (a *ask) seenBytes() int64 {
	if a.stream != nil {
		return a.stream.Written()
	}
	return a.reply.Size()
}

// seenOutput is the likely count of the tokens that have arrived.
func (a *ask) seenOutput() int64 {
	tokens := a.seenBytes() / bytesPerToken
	if a.stream != nil {
		tokens = max(tokens, a.stream.Pieces())
	}
	return tokens
}

// billedOutput is the most that the model may have written.
func (a *ask) billedOutput() int64 {
	if a.metered() {
		return a.reply.Usage.OutputTokens
	}
	return a.limits.output
}

// usage is what the ask used, as reported or else estimated.
func (a *ask) usage() *events.Event {
	used := a.usageEvent()
	if reported := a.reply.Usage; reported != nil {
		used.SetUsage(reported)
		used.Provider = cmp.Or(a.provider, used.Provider)
	}
	used.Model = strings.Clone(a.billedModel(cmp.Or(used.Model, a.reply.Model)))
	if !a.metered() {
		a.estimate(used)
	}
	a.assumeServedAsAsked(used)
	a.assumeSearched(used)
	return used
}

func (a *ask) estimate(used *events.Event) {
	a.x.g.metrics.estimated.Inc()
	used.Estimated = true
	used.Cost = nil
	used.InputTokens = cmp.Or(used.InputTokens, a.likelyInput())
	hidden := int64(time.Since(a.began).Seconds()*likelyPace) * a.x.request.Demand.Choices
	output := min(max(a.seenOutput(), hidden), a.most(a.limits).output)
	used.OutputTokens = max(used.OutputTokens, output)
}

// assumeServedAsAsked gives a reply that does not say how it was served the tier, the speed and
// the region that were asked for, if they cost more.
func (a *ask) assumeServedAsAsked(used *events.Event) {
	request := a.x.request
	asked := *used
	asked.ServiceTier = cmp.Or(used.ServiceTier, strings.Clone(identifier(request.Demand.StatedTier)))
	asked.Speed = cmp.Or(used.Speed, strings.Clone(identifier(request.Field("speed").Str)))
	asked.Region = cmp.Or(used.Region, strings.Clone(identifier(request.Demand.Region)))
	differs := asked.ServiceTier != used.ServiceTier || asked.Speed != used.Speed || asked.Region != used.Region
	if differs && a.x.settings.Charge(&asked).Cost > a.x.settings.Charge(used).Cost {
		*used = asked
	}
}

// assumeSearched charges the search that comes before a reply, which usage does not count. A stated
// cost includes it, and so does a model's price for each request.
func (a *ask) assumeSearched(used *events.Event) {
	uncounted := a.worst.hosted.SearchesFirst() && used.WebSearches == 0 && used.Cost == nil
	if uncounted && a.rates(0).Request == 0 {
		used.WebSearches = 1
	}
}
