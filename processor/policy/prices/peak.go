package prices

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// A peak says that some of a provider's spans of the day hold only on working days: Monday to
// Friday in UTC, from a first day on, and not on holidays. genai-prices has them for every day.
type peak struct {
	Provider   string   `json:"provider"`
	StartTimes []string `json:"start_times"`
	StartDate  string   `json:"start_date"`
	Holidays   []string `json:"holidays,omitempty"`

	starts []int64 // seconds of the day
}

func (p *peak) check() error {
	if p == nil || len(p.StartTimes) == 0 {
		return errors.New("a weekday peak needs start_times")
	}
	var faults error
	for _, text := range p.StartTimes {
		start, err := readClock(text)
		faults = cmp.Or(faults, err)
		p.starts = append(p.starts, secondOfDay(start))
	}
	for _, text := range append([]string{p.StartDate}, p.Holidays...) {
		_, err := time.Parse(time.DateOnly, text)
		faults = cmp.Or(faults, err)
	}
	return faults
}

// narrow applies the peak to a provider's entries.
func (p *peak) narrow(to *provider) {
	if to.ID != p.Provider {
		return
	}
	for _, e := range to.Models {
		for _, period := range e.Prices {
			if span := period.When; span != nil && span.StartTime != "" && slices.Contains(p.starts, span.start) {
				span.peak = p
			}
		}
	}
}

func (p *peak) holdsOn(t time.Time) bool {
	t = t.UTC()
	day := t.Format(time.DateOnly)
	weekend := t.Weekday() == time.Saturday || t.Weekday() == time.Sunday
	return day >= p.StartDate && !weekend && !slices.Contains(p.Holidays, day)
}
