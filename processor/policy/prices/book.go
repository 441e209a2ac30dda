package prices

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/doomstop/doomstop/events"
)

// Price is a price that a policy sets.
type Price struct {
	// These are for a million tokens.
	Input      events.Money
	Output     events.Money
	CacheRead  events.Money
	CacheWrite events.Money
	// These may be nil, and then follow the list's conventions.
	CacheWriteLong *events.Money // for a million tokens
	WebSearch      *events.Money // for one
	Request        *events.Money // for one
}

func (p Price) entry(name string) *entry {
	card := rateCard{
		input:      {Base: p.Input},
		output:     {Base: p.Output},
		cacheRead:  {Base: p.CacheRead},
		cacheWrite: {Base: p.CacheWrite},
	}
	if p.CacheWriteLong != nil {
		card[longCacheWrite] = &rate{Base: *p.CacheWriteLong}
	}
	if p.WebSearch != nil {
		card[webSearch] = &rate{Base: scale(*p.WebSearch, thousand, 1)}
	}
	if p.Request != nil {
		card[request] = &rate{Base: scale(*p.Request, thousand, 1)}
	}
	return &entry{ID: name, Prices: schedule{{Rates: card}}}
}

// Source says where a model's price comes from.
type Source int

const (
	FromFallback Source = iota
	FromList
	FromPolicy
)

// A Book prices usage: by a policy's own prices, or else by a list, or else by a fallback price.
// Goroutines may share one.
type Book struct {
	list     *List
	own      map[string]*entry
	fallback *entry

	// Looking a name up takes far longer than folding an event, so the answers are kept.
	mutex sync.RWMutex
	known map[modelKey]*tariff
}

type modelKey struct{ provider, model string }

// maxKnown bounds a book's memory, whatever names it is sent.
const maxKnown = 4096

// NewBook returns the book of a policy.
func NewBook(list *List, own map[string]Price, fallback Price) *Book {
	b := &Book{list: list, own: map[string]*entry{}, fallback: fallback.entry(""), known: map[modelKey]*tariff{}}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		b.own[name] = own[name].entry(name)
		// gpt-4.1 also prices openai/gpt-4.1, but a name with a provider or a date prices only itself.
		if !dressing.MatchString(name) {
			b.own[plainName(name)] = b.own[name]
		}
	}
	return b
}

var dressing = regexp.MustCompile(`^.*(/|\banthropic\.)|([-@]20\d\d-?\d\d-?\d\d|-latest|-v\d:0)+$`)

// plainName drops a provider's prefix and a date, and spells dots as dashes. A policy's prices never
// match by prefix: gpt-5-pro costs twelve times what gpt-5 does.
func plainName(model string) string {
	plain := dressing.ReplaceAllString(strings.ToLower(model), "")
	return strings.TrimSuffix(strings.ReplaceAll(plain, ".", "-"), "-0")
}

// Source says where a model's price comes from. The provider is a name, a URL or "".
func (b *Book) Source(provider, model string) Source { return b.tariff(provider, model).source }

// ProviderAt names the provider whose API is at a URL, or returns "".
func (b *Book) ProviderAt(url string) string {
	if p := b.list.provider(url); p != nil {
		return p.ID
	}
	return ""
}

func (b *Book) tariff(provider, model string) *tariff {
	b.mutex.RLock()
	t := b.known[modelKey{provider, model}]
	b.mutex.RUnlock()
	if t != nil {
		return t
	}
	// The names may borrow an event's memory.
	key := modelKey{strings.Clone(provider), strings.Clone(model)}
	t = b.lookUp(key.provider, key.model)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.known) == maxKnown {
		clear(b.known)
	}
	b.known[key] = t
	return t
}

func (b *Book) lookUp(provider, model string) *tariff {
	conventions := b.list.conventions
	t := &tariff{conventions: conventions, entry: b.fallback, guess: true, maker: b.list.findAtMaker(model)}
	if listed, found := b.list.find(provider, model); found {
		t.source = FromList
		t.entry = listed.entry
		t.guess = listed.guess
		t.listed = listed
	}
	if own := b.ownEntry(model); own != nil {
		t.source = FromPolicy
		t.entry = own
		t.guess = false
	}
	name := strings.ToLower(conventions.untagged(model))
	for _, s := range conventions.Surcharges {
		if s.Match == nil || s.Match.matches(name) {
			t.surcharges = append(t.surcharges, s)
		}
	}
	return t
}

func (b *Book) ownEntry(model string) *entry {
	untagged := b.list.conventions.untagged(model)
	for _, name := range [...]string{model, plainName(model), untagged, plainName(untagged)} {
		if own := b.own[name]; own != nil {
			return own
		}
	}
	return nil
}
