package gateway

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/provider"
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
	// most is an upper bound on the tokens, unless the prompt is openEnded.
	most      int64
	likely    int64
	openEnded bool
	// own is most, without what a model has counted before. Another model counts differently.
	own          int64
	ownOpenEnded bool

	digests  []uint64 // of the history without its last 0, 1, 2… entries
	preamble []uint64 // of each other field
}

// A promptCount is what a provider counted for a request that began with some history.
type promptCount struct {
	input, output int64
	preamble      []uint64
}

// measurePrompt counts a token for each byte, but for the part that an earlier ask had counted.
func (x *exchange) measurePrompt() prompt {
	request := x.request
	p := prompt{digests: x.historyDigests()}
	fields := request.Preamble()
	whole := request.Weigh(0)
	for _, field := range fields {
		p.preamble = append(p.preamble, xxhash.Sum64String(field))
		whole.Bytes += int64(len(field))
	}
	p.own = x.mostTokens(whole)
	p.ownOpenEnded = whole.Unknown || whole.References > 0 || request.Continues != ""
	p.likely = whole.Bytes/bytesPerToken + whole.Images*likelyImageTokens + whole.Pages*likelyPageTokens + templateTokens
	p.most = p.own
	p.openEnded = p.ownOpenEnded

	if request.Continues != "" {
		earlier, _ := x.linked(replyLink, request.Continues)
		p.most += earlier.tokens
		p.likely += earlier.tokens
		p.openEnded = earlier.tokens == 0 || whole.Unknown || whole.References > 0
		return p
	}
	for fresh, digest := range p.digests {
		counted, found := x.g.counts.Get(digest)
		if !found {
			continue
		}
		added := request.Weigh(len(request.History) - fresh)
		for i, field := range fields {
			if !slices.Contains(counted.preamble, p.preamble[i]) {
				added.Bytes += int64(len(field))
			}
		}
		// The last reply's hidden reasoning may come back as input.
		most := counted.input + counted.output + x.mostTokens(added)
		if !added.Unknown && (p.openEnded || most < p.most) {
			p.most = most
			p.openEnded = false
		}
		break
	}
	return p
}

func (x *exchange) mostTokens(w provider.Weight) int64 {
	tokens := w.Bytes + w.Images*x.config.ImageTokens + w.Pages*pageTokens + templateTokens
	if x.request.HasTools() {
		tokens += toolTemplateTokens
	}
	return tokens
}

func (x *exchange) historyDigests() []uint64 {
	digest := xxhash.New()
	for _, part := range [...]string{x.key.Tenant, x.key.KeyID, x.request.Demand.Models[0]} {
		_, _ = digest.WriteString(part + "\x00") // never fails
	}
	var digests []uint64
	for i, entry := range x.request.History {
		_, _ = digest.WriteString(entry.Raw)
		if i >= len(x.request.History)-lookBack {
			digests = append(digests, digest.Sum64())
		}
	}
	slices.Reverse(digests)
	return digests
}

// notePromptCount keeps the provider's count for the agent's next request.
func (a *ask) notePromptCount() {
	p := a.x.prompt
	used := a.reply.Usage
	if used == nil || used.InputTokens == 0 || a.escalated() || a.x.request.Continues != "" {
		return
	}
	counted := promptCount{input: used.InputTokens, output: used.OutputTokens, preamble: p.preamble}
	for _, fresh := range [...]int{0, unsettledEntries} {
		if fresh < len(p.digests) {
			a.x.g.counts.Add(p.digests[fresh], counted)
		}
	}
}
