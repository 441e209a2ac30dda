package prices

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A provider is a company that serves models, and its prices for them.
type provider struct {
	ID string `json:"id"`
	// URL matches the address of its API, Name other names for it, and Makes the models that are its own.
	URL   *expression `json:"api_pattern,omitzero"`
	Name  *clause     `json:"provider_match,omitzero"`
	Makes *clause     `json:"model_match,omitzero"`
	// Resells names the providers whose models it serves at their prices.
	Resells []string `json:"fallback_model_providers,omitempty"`
	Models  []*entry `json:"models"`
}

// An entry is the prices of one model at one provider.
type entry struct {
	ID string `json:"id"`
	// Match is nil if only the id matches.
	Match         *clause   `json:"match,omitzero"`
	ContextWindow int64     `json:"context_window,omitzero"`
	Prices        schedule  `json:"prices"`
	Variants      []variant `json:"price_variants,omitempty"`

	provider *provider
	rule     *clause
}

// A schedule is a model's prices over time. The last period that is active holds, or else the first.
type schedule []period

type period struct {
	When  *constraint `json:"constraint,omitzero"`
	Rates rateCard    `json:"prices"`
}

// A variant replaces some rates for calls that are served in one way, such as at a tier.
type variant struct {
	Served map[string]string `json:"when"`
	When   *constraint       `json:"constraint,omitzero"`
	Rates  rateCard          `json:"prices"`
}

// A constraint is a first day, or a span of each day in UTC that may pass midnight.
type constraint struct {
	StartDate string `json:"start_date,omitempty"`
	StartTime string `json:"start_time,omitempty"`
	EndTime   string `json:"end_time,omitempty"`

	first      time.Time
	start, end int64 // seconds of the day
	peak       *peak // if the span holds only on some days
}

func (p *provider) check() error {
	if p == nil || p.ID == "" {
		return errors.New("a provider in the price list has no id")
	}
	if err := cmp.Or(p.Name.check(), p.Makes.check()); err != nil {
		return fmt.Errorf("provider %q: %w", p.ID, err)
	}
	for _, e := range p.Models {
		if e == nil || e.ID == "" {
			return fmt.Errorf("provider %q has a model with no id", p.ID)
		}
		e.provider = p
		if err := e.check(); err != nil {
			return fmt.Errorf("model %q of %q: %w", e.ID, p.ID, err)
		}
	}
	return nil
}

func (e *entry) check() error {
	err := e.Match.check()
	id := strings.ToLower(e.ID)
	if e.Match != nil && e.Match.Equals == id {
		e.Match = nil
	}
	e.rule = cmp.Or(e.Match, &clause{Equals: id})
	if len(e.Prices) == 0 {
		e.Prices = schedule{{}}
	}
	for _, p := range e.Prices {
		err = cmp.Or(err, p.When.check())
	}
	for _, v := range e.Variants {
		if len(v.Served) == 0 {
			return errors.New("a price variant needs when")
		}
		err = cmp.Or(err, v.When.check())
	}
	return err
}

// pricesTokens is false of an entry that has no prices, or only some by the hour or the page.
func (e *entry) pricesTokens() bool {
	return slices.ContainsFunc(e.Prices, func(p period) bool { return p.Rates[input] != nil || p.Rates[output] != nil })
}

func (s schedule) at(t time.Time) *rateCard {
	for i := len(s) - 1; i > 0; i-- {
		if s[i].When.active(t) {
			return &s[i].Rates
		}
	}
	return &s[0].Rates
}

// UnmarshalJSONFrom reads a list of periods, or the rates of the only one.
func (s *schedule) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '[' {
		return json.UnmarshalDecode(d, (*[]period)(s))
	}
	*s = schedule{{}}
	return json.UnmarshalDecode(d, &(*s)[0].Rates)
}

func (s schedule) MarshalJSONTo(e *jsontext.Encoder) error {
	if len(s) == 1 {
		return json.MarshalEncode(e, &s[0].Rates)
	}
	return json.MarshalEncode(e, []period(s))
}

const secondsPerDay = 24 * 60 * 60

func (c *constraint) check() error {
	if c == nil {
		return nil
	}
	var err error
	if c.StartDate != "" && c.StartTime == "" && c.EndTime == "" {
		c.first, err = time.Parse(time.DateOnly, c.StartDate)
		return err
	}
	start, startErr := readClock(c.StartTime)
	end, endErr := readClock(c.EndTime)
	if startErr != nil || endErr != nil || c.StartDate != "" {
		return errors.New("a constraint needs a start_date, or else a start_time and an end_time")
	}
	c.StartTime = start.Format(clockLayout)
	c.EndTime = end.Format(clockLayout)
	c.start = secondOfDay(start)
	c.end = secondOfDay(end)
	return nil
}

const clockLayout = "15:04:05Z07:00"

func readClock(text string) (time.Time, error) {
	t, err := time.Parse(clockLayout, text)
	if err != nil {
		t, err = time.Parse(time.TimeOnly, text)
	}
	return t.UTC(), err
}

func secondOfDay(t time.Time) int64 {
	return (t.Unix()%secondsPerDay + secondsPerDay) % secondsPerDay
}

func (c *constraint) active(t time.Time) bool {
	if c == nil {
		return true
	}
	if c.StartDate != "" {
		return !t.Before(c.first)
	}
	if c.peak != nil && !c.peak.holdsOn(t) {
		return false
	}
	second := secondOfDay(t)
	if c.end < c.start {
		return second >= c.start || second < c.end
	}
	return second >= c.start && second < c.end
}

func (c *constraint) String() string {
	switch {
	case c == nil:
		return ""
	case c.StartDate != "":
		return "from " + c.StartDate
	}
	span := c.StartTime[:5] + " to " + c.EndTime[:5] + " UTC"
	if c.peak != nil {
		return span + " on working days"
	}
	return span
}
