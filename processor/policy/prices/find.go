package prices

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A listing is the entry that a list has for a name, and how it was found.
type listing struct {
	entry *entry
	// spelled is the name as the entry matched it.
	spelled string
	// where says why it was looked for at that provider.
	where string
	// guess is set if the entry may be for another price than the one billed.
	guess bool
}

// A place is a provider at which to look for a name.
type place struct {
	provider *provider
	name     string
	why      string
}

// find looks a name up under each of its spellings. The hint is a provider's name or URL, or "".
func (l *List) find(hint, model string) (listing, bool) {
	names := l.spellings(model)
	served := l.provider(hint)
	for _, name := range names {
		for _, at := range l.places(served, name.text) {
			if e, spelled := l.findAt(at.provider, at.name); e != nil {
				return listing{entry: e, spelled: spelled, where: at.why, guess: name.guess}, true
			}
		}
	}
	for _, name := range names {
		if e := l.dearestCalled(name.text); e != nil {
			return listing{entry: e, spelled: name.text, where: "the provider is not known, and this is the dearest that lists the name", guess: true}, true
		}
	}
	return listing{}, false
}

// findAtMaker returns the entry that a model's own maker has for it, or nil.
func (l *List) findAtMaker(model string) *entry {
	for _, name := range l.spellings(model) {
		if maker := l.maker(name.text); maker != nil {
			if e, _ := l.findAt(maker, name.text); e != nil {
				return e
			}
		}
	}
	return nil
}

type spelledName struct {
	text  string
	guess bool
}

func (l *List) spellings(model string) []spelledName {
	last := spelledName{text: strings.ToLower(l.conventions.untagged(model))}
	names := []spelledName{last}
	for _, s := range l.conventions.Spellings {
		text := s.Pattern.ReplaceAllString(last.text, s.With)
		if text != last.text {
			last = spelledName{text: text, guess: last.guess || s.Guess}
			names = append(names, last)
		}
	}
	return names
}

func (l *List) places(served *provider, name string) []place {
	places := []place{{provider: served, name: name, why: "it served the call"}}
	for _, r := range l.conventions.Routes {
		if r.Pattern.MatchString(name) {
			places = append(places, place{provider: l.provider(r.Provider), name: name, why: "it names models in this way"})
		}
	}
	// LiteLLM and others put the provider before a slash.
	if prefix, rest, found := strings.Cut(name, "/"); found && len(l.conventions.Routes) > 0 {
		places = append(places, place{provider: l.provider(prefix), name: rest, why: "the name begins with it"})
	}
	places = append(places, place{provider: l.maker(name), name: name, why: "it makes this model"})
	return slices.DeleteFunc(places, func(p place) bool { return p.provider == nil })
}

func (l *List) maker(name string) *provider {
	return l.firstProvider(func(p *provider) bool { return p.Makes.matches(name) })
}

// provider returns the provider that has a name, or whose API is at a URL, or nil.
func (l *List) provider(hint string) *provider {
	hint = strings.ToLower(strings.TrimSpace(hint))
	if hint == "" {
		return nil
	}
	if strings.Contains(hint, "://") {
		return l.firstProvider(func(p *provider) bool { return p.URL != nil && p.URL.index(hint) == 0 })
	}
	if named := l.firstProvider(func(p *provider) bool { return p.ID == hint }); named != nil {
		return named
	}
	return l.firstProvider(func(p *provider) bool { return p.Name.matches(hint) })
}

func (l *List) firstProvider(fits func(*provider) bool) *provider {
	if i := slices.IndexFunc(l.providers, fits); i >= 0 {
		return l.providers[i]
	}
	return nil
}

var compactDate = regexp.MustCompile(`-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(-|:|$)`)

// findAt follows genai-prices: the first entry that matches, at the provider and then at those it
// resells, and then again with dashes in a date. An entry with no prices is as good as none.
func (l *List) findAt(p *provider, name string) (e *entry, spelled string) {
	sellers := []*provider{p}
	for _, id := range p.Resells {
		if resold := l.provider(id); resold != nil {
			sellers = append(sellers, resold)
		}
	}
	for _, spelled := range slices.Compact([]string{name, compactDate.ReplaceAllString(name, "-$1-$2-$3$4")}) {
		for _, seller := range sellers {
			i := slices.IndexFunc(seller.Models, func(e *entry) bool { return e.rule.matches(spelled) })
			if i >= 0 && (seller.Models[i].pricesTokens() || l.conventions.Free.matches(spelled)) {
				return seller.Models[i], spelled
			}
		}
	}
	return nil, ""
}

// dearestCalled is for open models, which many providers serve at prices of their own.
func (l *List) dearestCalled(name string) *entry {
	var dearest *entry
	var most bill
	for _, p := range l.providers {
		for _, e := range p.Models {
			if !strings.EqualFold(e.ID, name) || !e.pricesTokens() {
				continue
			}
			var sample bill
			for _, r := range e.Prices.at(l.day)[:output+1] {
				if r != nil {
					sample.addTokens(million, r.Base)
				}
			}
			if sample.total() > most.total() {
				dearest = e
				most = sample
			}
		}
	}
	return dearest
}

func (found listing) String() string {
	rule := "is its id"
	if part := found.entry.rule.deciding(found.spelled); part != nil {
		rule = part.String()
	}
	return fmt.Sprintf("%q %s; looked for at this provider because %s", found.spelled, rule, found.where)
}
