package prices

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// Call says whose prices apply to some usage, and when.
type Call struct {
	// Provider is a name, a URL or "".
	Provider string
	Model    string
	Time     time.Time
}

// firstPricedSecond is in 2020. An earlier time stands for none, as in a file that has no times.
const firstPricedSecond = 1_577_836_800

func (b *Book) timeOf(t time.Time) time.Time {
	if t.Unix() < firstPricedSecond {
		return b.list.day
	}
	return t
}

// Cost prices the counts of a usage event, without its parts. It is a guess if a price was missing.
func (b *Book) Cost(call Call, used *events.Event) (cost events.Money, guess bool) {
	t := b.tariff(call.Provider, call.Model)
	at := b.timeOf(call.Time)
	requests := max(1, used.Requests)
	prompt, _ := used.Tokens()
	meanPrompt := (prompt-1)/requests + 1
	r := t.rates(at, serviceOf(used.ServiceTier, used.Speed, used.Region), meanPrompt)

	var total bill
	r.billInput(&total, used)
	r.billOutput(&total, used)
	total.addFees(requests, r.price[request])
	for i, count := range [...]int64{used.WebSearches, used.FileSearches} {
		if count > 0 {
			price, assumed := t.searchRate(&r, webSearch+unit(i), at)
			total.addFees(count, price)
			r.guess = r.guess || assumed
		}
	}
	return total.total(), r.guess
}

// billInput bills each token once, at the most particular rate that there is for it.
func (r *rates) billInput(total *bill, used *events.Event) {
	all, _ := used.Tokens()
	reads := used.CacheReadTokens
	long := used.CacheWriteLongTokens
	writes := max(used.CacheWriteTokens, long)
	fresh := all - events.Sum(reads, writes)

	freshAudio := min(fresh, max(0, used.InputAudioTokens-used.CacheReadAudioTokens))
	cachedAudio := min(reads, max(0, used.InputAudioTokens-freshAudio))

	total.addTokens(fresh-freshAudio, r.price[input])
	total.addTokens(freshAudio, r.or(audioInput, input))
	total.addTokens(reads-cachedAudio, r.or(cacheRead, input))
	total.addTokens(cachedAudio, r.or(audioCacheRead, cacheRead, audioInput, input))
	total.addTokens(writes-long, r.or(cacheWrite, input))
	total.addTokens(long, r.or(longCacheWrite, cacheWrite, input))
}

func (r *rates) billOutput(total *bill, used *events.Event) {
	_, all := used.Tokens()
	total.addTokens(used.ReasoningTokens, r.or(reasoning, output))
	total.addTokens(used.CitationTokens, r.or(citation, output))
	total.addTokens(used.OutputAudioTokens, r.or(audioOutput, output))
	total.addTokens(used.OutputImageTokens, r.or(imageOutput, output))
	text := all - used.ReasoningTokens - used.CitationTokens - used.OutputAudioTokens - used.OutputImageTokens
	total.addTokens(text, r.price[output])
}
