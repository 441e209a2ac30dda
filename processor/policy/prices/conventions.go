package prices

import (
	"errors"
	"regexp"

	"github.com/doomstop/doomstop/events"
)

// conventions are what pricing needs and genai-prices does not say. They are part of a list, so
// that changing them changes nothing about history.
type conventions struct {
	// Tags are the parts of a name that never change the price, such as [1m].
	Tags *regexp.Regexp `json:"tags,omitzero"`
	// Free matches the names whose entry means 0 when it has no prices.
	Free *clause `json:"free,omitzero"`
	// Spellings are applied one upon another to a name that has no entry, until it has.
	Spellings []spelling `json:"spellings,omitempty"`
	// Routes say at which provider to look for a name.
	Routes []route `json:"routes,omitempty"`
	// Peaks narrow the spans of the day that entries have for every day.
	Peaks []*peak `json:"weekday_peaks,omitempty"`

	// The rest stand in for rates that an entry lacks.
	LongCacheWrite factor       `json:"long_cache_write,omitzero"` // times the input rate
	WebSearches    events.Money `json:"web_searches_kcount,omitzero"`
	FileSearches   events.Money `json:"storage_searches_kcount,omitzero"`
	Surcharges     []surcharge  `json:"surcharges,omitempty"`
}

// A factor is a multiplier, kept like money so that it is exact.
type factor = events.Money

const unitFactor factor = events.Dollar

type spelling struct {
	Pattern *regexp.Regexp `json:"pattern"`
	With    string         `json:"with,omitempty"`
	// Guess is set if what it drops can change the price.
	Guess bool `json:"guess,omitzero"`
}

type route struct {
	Pattern  *regexp.Regexp `json:"pattern"`
	Provider string         `json:"provider"`
}

// A surcharge multiplies the token rates of calls that are served in one way. Of those for one
// way, the first that matches the model holds.
type surcharge struct {
	Served map[string]string `json:"when"`
	Match  *clause           `json:"match,omitzero"`
	Factor factor            `json:"factor"`
	// Guess is set if the factor is only the most that providers charge.
	Guess bool `json:"guess,omitzero"`
}

func (c *conventions) check() error {
	for _, s := range c.Spellings {
		if s.Pattern == nil {
			return errors.New("a spelling needs a pattern")
		}
	}
	for _, r := range c.Routes {
		if r.Pattern == nil {
			return errors.New("a route needs a pattern")
		}
	}
	for _, p := range c.Peaks {
		if err := p.check(); err != nil {
			return err
		}
	}
	for _, s := range c.Surcharges {
		if len(s.Served) != 1 || s.Factor == 0 {
			return errors.New("a surcharge needs one condition and a factor above 0")
		}
		if err := s.Match.check(); err != nil {
			return err
		}
	}
	return c.Free.check()
}

func (c *conventions) untagged(name string) string {
	if c.Tags == nil {
		return name
	}
	return c.Tags.ReplaceAllString(name, "")
}
