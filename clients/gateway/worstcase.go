package gateway

import (
	"cmp"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

// limits are what an ask is held to, by its caller or by the gateway.
type limits struct {
	// output is the most of each choice.
	output int64
	tools  wire.ToolLimits
}

// A worstCase is all that the most that an ask can cost follows from, but for its limits.
type worstCase struct {
	// ways has one element for each way in which the ask may be served.
	ways    []prices.Request
	dearest string // of the models that may answer
	// sizes are the largest of those models'. Their OutputTokens is 0 unless all are known.
	sizes      profile.Sizes
	ignoresCap bool

	// window is the most that a model writes. room is the most that it reads at once.
	window int64
	room   int64
	// prompt is the most that the model reads before any hosted tool has run.
	prompt int64
	hosted wire.HostedTools
	// surcharge is what the provider has lately billed above all this.
	surcharge events.Money
}

// findWorstCase needs the upstream, and what has been learned of it.
func (a *ask) findWorstCase() {
	x := a.x
	w := &a.worst
	*w = worstCase{hosted: x.request.Demand.Hosted}
	if a.presumesStoredTools() {
		w.hosted = w.hosted.WithUnseen()
	}
	a.findModels()
	a.findWays()

	w.room = w.window
	for name, values := range x.r.Header {
		if x.config.known.Header(name, values).LongContext {
			w.room = max(w.room, x.config.ContextTokens)
		}
	}
	w.room = max(w.room, min(x.prompt.likely, x.config.ContextTokens)) // a listed window may be out of date
	w.room *= x.request.Demand.Prompts

	w.prompt = x.mostTokens(w.sizes, a.escalated()) + a.history.Added()
	if x.refused != nil { // its hidden reasoning may come back as input
		w.prompt += x.refused.billedOutput()
	}
	w.prompt = min(w.prompt, w.room)
}

func (a *ask) findModels() {
	w := &a.worst
	config := a.x.config
	outputKnown := true
	for _, name := range a.models {
		profiles := config.known.Models(name)
		for _, model := range profiles {
			w.ignoresCap = w.ignoresCap || model.IgnoresCap
		}
		sizes := profile.SizesOf(profiles)
		w.sizes.ImageTokens = max(w.sizes.ImageTokens, cmp.Or(config.ImageTokens, sizes.ImageTokens))
		w.sizes.SmallImageTokens = max(w.sizes.SmallImageTokens, cmp.Or(config.ImageTokens, sizes.SmallImageTokens))
		w.sizes.OutputTokens = max(w.sizes.OutputTokens, sizes.OutputTokens)
		outputKnown = outputKnown && sizes.OutputTokens > 0
	}
	if !outputKnown {
		w.sizes.OutputTokens = 0
	}
}

func (a *ask) findWays() {
	x := a.x
	w := &a.worst
	demand := &x.request.Demand
	way := prices.Request{
		Provider:    a.provider,
		Time:        time.Now(),
		ServiceTier: demand.Tier,
		Speed:       demand.Speed,
		Region:      cmp.Or(demand.Region, a.upstream.host.UnstatedRegion),
		LongCache:   demand.LongCache,
	}
	if way.ServiceTier == "" || way.ServiceTier == "auto" {
		way.ServiceTier = a.upstream.host.UnstatedTier
	}
	var dearestOutput events.Money
	for i, model := range a.models {
		way.Model = model
		w.ways = append(w.ways, way)
		rates := a.ceiling(way)
		if i == 0 || rates.Output > dearestOutput {
			dearestOutput = rates.Output
			w.dearest = strings.Clone(model)
		}
		w.window = max(w.window, cmp.Or(rates.ContextWindow, x.config.ContextTokens))
	}
	if past, found := x.g.overruns.get(x.key, a.topic()); found {
		w.ways = append(w.ways, past.served(way))
		w.surcharge = past.surcharge
	}
}

func (a *ask) ceiling(way prices.Request) prices.Ceiling {
	demand := &a.x.request.Demand
	rates := a.x.settings.Ceiling(way)
	if way.Model == demand.Router && demand.MaxOutputPrice > 0 {
		rates.Input = 2 * demand.MaxInputPrice // as a long cache write costs
		rates.Output = demand.MaxOutputPrice
	}
	return rates
}

// rates takes the dearest of each rate, over all the ways in which so much input may be served.
func (a *ask) rates(input int64) prices.Ceiling {
	var dearest prices.Ceiling
	for _, way := range a.worst.ways {
		way.InputTokens = input
		rates := a.ceiling(way)
		dearest.Input = max(dearest.Input, rates.Input)
		dearest.Output = max(dearest.Output, rates.Output)
		dearest.Search = max(dearest.Search, rates.Search)
		dearest.Request = max(dearest.Request, rates.Request)
	}
	return dearest
}

// counts are the most that one reply is billed for.
type counts struct{ input, output, fees int64 }

// most adds up all the calls of the model that one reply can take. After each use of a hosted
// tool, the model reads the whole prompt again, with the result and what it has written itself.
func (a *ask) most(l limits) counts {
	w := &a.worst
	demand := &a.x.request.Demand
	work := w.hosted.Work(l.tools)
	pending := demand.Weight.PendingCalls
	reads := min(w.prompt+pending*work.ResultTokens, w.room)
	if work.FillsPrompt {
		reads = w.room
	}
	c := counts{input: reads, output: l.output + demand.Predicted, fees: work.Fees + pending}
	for round := range work.Rounds {
		reads += work.ResultTokens
		if w.hosted.CapHoldsForEachCall {
			c.output += l.output
		}
		if w.hosted.CapHoldsForEachCall || round == 0 {
			reads += l.output
		}
		reads = min(reads, w.room)
		c.input += reads
	}
	c.output *= demand.Choices
	return c
}

// cost is the worst case under some limits. It never falls as they rise.
func (a *ask) cost(l limits) events.Money {
	c := a.most(l)
	each := a.rates(c.input).Cost(c.input, c.output, c.fees)
	total := a.worst.surcharge
	for range a.x.request.Demand.Attempts {
		total = events.Sum(total, each)
	}
	return total
}

func (a *ask) likelyInput() int64 {
	return min(a.x.prompt.likely+a.history.Added()/bytesPerToken, a.worst.prompt)
}
