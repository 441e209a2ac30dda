package gateway

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/profile"
)

const (
	// What a provider's chat template adds to a prompt, without tools and for them.
	templateTokens     = 128
	toolTemplateTokens = 1024
	// pageTokens covers a dense page of a PDF, as text and as an image.
	pageTokens = 10_000
	// bytesPerToken is on the low side for prose and code, so estimates come out high.
	bytesPerToken = 3
	// The likely sizes of an image, and of a page, in an estimate.
	likelyImageTokens = 1600
	likelyPageTokens  = 3000

	// A request is looked for among those that ended up to lookBack entries earlier.
	lookBack = 64
	// Agents move cache markers about in a history's last few entries.
	unsettledEntries = 3
)

// A prompt is what is known of the size of a request's input before the provider counts it.
type prompt struct {
	// whole is all that the request holds.
	whole wire.Weight
	// counted is what a provider has counted for the start of the prompt, or 0. rest is what follows.
	counted int64
	rest    wire.Weight
	likely  int64

	digests  []uint64 // of the history without its last 0, 1, 2… entries
	preamble []uint64 // of each other field
}

// A promptCount is what a provider counted for a request that began with some history.
type promptCount struct {
	input, output int64
	preamble      []uint64
}

// measurePrompt weighs a request, and finds the part of it that an earlier ask had counted.
func (x *exchange) measurePrompt() prompt {
	request := x.request
	x.count(request.Overhead())
	p := prompt{whole: request.Demand.Weight}
	p.digests = request.HistoryDigests(x.sender()+"\x00"+request.Demand.Models[0], lookBack)
	fields := request.Preamble()
	for _, field := range fields {
		// The name counts too: the model may not have read the same text under another.
		p.preamble = append(p.preamble, xxhash.Sum64String(field.Name)^xxhash.Sum64String(field.Value.Raw))
		p.whole.Bytes += int64(len(field.Value.Raw))
	}
	p.likely = templateTokens + p.whole.Bytes/bytesPerToken + p.whole.Pages*likelyPageTokens
	p.likely += (p.whole.Images + p.whole.SmallImages) * likelyImageTokens

	if request.Continues != "" {
		earlier, _ := x.linked(replyLink, request.Continues)
		if request.Conversation() == "" { // anyone may add to a conversation, through any gateway
			p.counted = earlier.tokens
		}
		p.likely += earlier.tokens
		p.rest = p.whole
		p.whole.OpenEnded = true
		return p
	}
	for fresh, digest := range p.digests {
		counted, found := x.g.counts.Get(digest)
		if !found {
			continue
		}
		// The last reply's hidden reasoning may come back as input, and references can only be to that.
		p.counted = counted.input + counted.output
		p.rest = request.Weigh(len(request.History) - fresh)
		p.rest.References = 0
		for i, field := range fields {
			if !slices.Contains(counted.preamble, p.preamble[i]) {
				p.rest.Bytes += int64(len(field.Value.Raw))
			}
		}
		break
	}
	return p
}

// mostTokens is an upper bound on the prompt, which may be above any context window. Another
// model than the request's counts differently, so earlier counts say nothing about it.
func (x *exchange) mostTokens(sizes profile.Sizes, anotherModel bool) int64 {
	demand := &x.request.Demand
	bound := func(w wire.Weight) int64 {
		if w.OpenEnded || w.References > 0 {
			return wire.MaxOutputTokens
		}
		tokens := templateTokens + demand.ToolTokens + w.Bytes + w.Tokens + w.Pages*pageTokens
		tokens += w.Images*sizes.ImageTokens + w.SmallImages*sizes.SmallImageTokens
		if demand.AgentTools || demand.Hosted.Any() {
			tokens += toolTemplateTokens
		}
		return tokens
	}
	p := &x.prompt
	if p.counted == 0 || anotherModel {
		return bound(p.whole)
	}
	return min(bound(p.whole), p.counted+bound(p.rest))
}

// notePromptCount keeps the provider's count for the agent's next request.
func (a *ask) notePromptCount() {
	p := a.x.prompt
	used := a.reply.Usage
	if !a.metered() || used.InputTokens == 0 || a.escalated() || a.x.request.Continues != "" {
		return
	}
	counted := promptCount{input: used.InputTokens, output: used.OutputTokens, preamble: p.preamble}
	for _, fresh := range [...]int{0, unsettledEntries} {
		if fresh < len(p.digests) {
			a.x.g.counts.Add(p.digests[fresh], counted)
		}
	}
}
