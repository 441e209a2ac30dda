package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/prices"
)

const (
	// toolResultTokens is allowed for what one use of a provider's own tool adds to the prompt.
	toolResultTokens = 25_000
	// leastOutput is the smallest cap that is worth sending for a caller who set none.
	leastOutput = 1024
	// usualOutputLimit is the most that current models write. Providers refuse a higher cap.
	usualOutputLimit = 128_000
	// likelyOutput is the most that is charged for a reply that was lost in a crash.
	likelyOutput = 4096
)

// A worstCase is the most that an ask can cost.
type worstCase struct {
	rates   prices.Ceiling
	dearest string // of the models that may answer
	// prompt is the most that the model reads at once, and input the most that is billed.
	prompt, input int64
	// output is the most of each choice. cap is what the upstream is told, or 0.
	output, cap int64
	// surcharge is what the provider has lately billed above all this.
	surcharge events.Money
}

func (x *exchange) budgeted() bool {
	return x.settings.Enforce && len(x.settings.BudgetsFor(x.key.KeyID))+len(x.settings.BudgetsFor("")) > 0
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
	if refusal := a.checkBounded(); refusal != nil {
		return refusal
	}
	a.quirks, _ = x.g.quirks.Get(a.quirksKey())
	window := a.bound()
	w := &a.worst
	w.cap = cmp.Or(x.request.Demand.Cap, x.config.DefaultMaxTokens)
	least := min(max(w.cap, x.request.Demand.FallbackCap), window)
	most := least
	switch {
	case a.reasonsPastCap():
		least = window
		most = window
	case w.cap == 0:
		most = min(window, cmp.Or(a.quirks.outputLimit, window))
		least = min(leastOutput, most)
	}

	ctx, cancel := context.WithTimeout(x.r.Context(), patience)
	defer cancel()
	estimate := a.usageEvent()
	estimate.Model = w.dearest
	estimate.InputTokens = a.likelyInput()
	estimate.OutputTokens = min(most, likelyOutput) * x.request.Demand.Choices
	var err error
	a.charge, err = x.g.ledger.Admit(ctx, ledger.Request{Estimate: estimate, Least: a.cost(least), Most: a.cost(most)})
	if err != nil {
		return x.unreserved(err, a.cost(least))
	}
	w.output = most
	if reserved := a.charge.Reserved(); least < most && reserved < a.cost(most) && x.budgeted() {
		w.output = max(least, min(a.outputFor(reserved), usualOutputLimit))
		w.cap = w.output
		x.g.ledger.Shrink(a.charge, a.cost(w.output))
	}
	return nil
}

// checkBounded refuses, for a key with a budget, what has no worst case.
func (a *ask) checkBounded() *refusal {
	demand := a.x.request.Demand
	priced := func(model string) bool { return a.x.settings.PriceSource(a.provider, model) == prices.FromPolicy }
	switch {
	case !a.x.budgeted():
	case demand.Unbounded != "":
		return refuse(http.StatusBadRequest, "unbounded_request",
			"the cost of %.80s has no known limit, so a key with a budget cannot use it", demand.Unbounded)
	case demand.Router != "" && demand.MaxOutputPrice == 0 && !priced(demand.Router):
		return refuse(http.StatusBadRequest, "unbounded_request",
			"%.80q may choose any model, so a key with a budget must set provider.max_price.prompt and .completion", demand.Router)
	}
	return nil
}

// reasonsPastCap is true of xAI's models, whose cap limits neither reasoning nor tool calls.
func (a *ask) reasonsPastCap() bool {
	return slices.ContainsFunc(a.models, func(model string) bool {
		return strings.Contains(model, "grok-") && !strings.Contains(model, "non-reasoning")
	})
}

// bound works out the input and the rates of the worst case, and returns the context window.
func (a *ask) bound() (window int64) {
	x := a.x
	w := &a.worst
	demand := x.request.Demand
	a.findRates(0)
	window = cmp.Or(w.rates.ContextWindow, x.config.ContextTokens)

	prompt := x.prompt.most
	openEnded := x.prompt.openEnded
	if a.escalated() {
		prompt = max(prompt, x.prompt.own)
		openEnded = x.prompt.ownOpenEnded
	}
	prompt += a.history.Added()
	if x.refused != nil { // its hidden reasoning may come back as input
		prompt += x.refused.billedOutput()
	}
	room := window
	if strings.Contains(strings.Join(x.r.Header.Values("Anthropic-Beta"), ","), "context-1m") {
		room = max(room, x.config.ContextTokens)
	}
	room = max(room, min(x.prompt.likely, x.config.ContextTokens)) // a listed window may be out of date
	if openEnded || demand.OpenEnded {
		prompt = room
	}
	after := func(uses int64) int64 { return min(prompt+uses*toolResultTokens, room) }
	w.prompt = after(demand.ToolUses)
	w.input = w.prompt
	for uses := range demand.Rereads {
		w.input += after(uses)
	}
	a.findRates(w.prompt)
	return window
}

// findRates takes the dearest of each rate over all the ways in which the ask may be served.
func (a *ask) findRates(prompt int64) {
	x := a.x
	w := &a.worst
	demand := x.request.Demand
	way := prices.Request{
		Provider:    a.provider,
		Time:        time.Now(),
		ServiceTier: demand.Tier,
		Speed:       demand.Speed,
		Region:      demand.Region,
		LongCache:   demand.LongCache,
		InputTokens: prompt,
	}
	// Where the request is silent, the account's own settings decide.
	if a.upstream.isAt("openai.com") && (way.ServiceTier == "" || way.ServiceTier == "auto") {
		way.ServiceTier = "priority"
	}
	if a.upstream.isAt("anthropic.com") && way.Region == "" {
		way.Region = prices.Any
	}
	w.rates = prices.Ceiling{}
	for i, model := range a.models {
		way.Model = model
		rates := x.settings.Ceiling(way)
		if model == demand.Router && demand.MaxOutputPrice > 0 {
			rates.Input = 2 * demand.MaxInputPrice // as a long cache write costs
			rates.Output = demand.MaxOutputPrice
		}
		if i == 0 || rates.Output > w.rates.Output {
			w.dearest = strings.Clone(model)
		}
		rates.ContextWindow = cmp.Or(rates.ContextWindow, x.config.ContextTokens)
		w.rates = dearer(w.rates, rates)
	}
	if past, found := a.lastSurprise(); found {
		w.rates = dearer(w.rates, x.settings.Ceiling(past.served(way)))
		w.surcharge = past.surcharge
	}
}

func dearer(a, b prices.Ceiling) prices.Ceiling {
	return prices.Ceiling{
		Input:         max(a.Input, b.Input),
		Output:        max(a.Output, b.Output),
		Search:        max(a.Search, b.Search),
		Request:       max(a.Request, b.Request),
		ContextWindow: max(a.ContextWindow, b.ContextWindow),
	}
}

// cost is the worst case if each choice may have so many tokens.
func (a *ask) cost(output int64) events.Money {
	d := a.x.request.Demand
	w := a.worst
	total := w.surcharge
	for range d.Attempts {
		total = events.Sum(total, w.rates.Cost(w.input, (output+d.Predicted)*d.Choices, d.ToolUses))
	}
	return total
}

// outputFor is the inverse of cost.
func (a *ask) outputFor(credit events.Money) int64 {
	d := a.x.request.Demand
	w := a.worst
	each := (credit - w.surcharge) / events.Money(d.Attempts)
	return w.rates.OutputFor(each, w.input, d.ToolUses)/d.Choices - d.Predicted
}

func (a *ask) likelyInput() int64 {
	return min(a.x.prompt.likely+a.history.Added()/bytesPerToken, a.worst.input)
}
