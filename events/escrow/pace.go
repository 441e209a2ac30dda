package escrow

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

const day = 24 * time.Hour

// A Pace is how fast an account has lately spent against a budget. It counts in two slots of time,
// the present one and the one before. Its times are in Unix seconds.
type Pace struct {
	// Budget is its Name.
	Budget string `json:"budget"`
	BYOK   bool   `json:"byok,omitzero"`
	// Seen is what the budget had spent at the last look, in the window that began at Window.
	Seen   events.Money `json:"seen_usd,omitzero"`
	Window int64        `json:"window,omitzero"`
	// Since is when the spending began, and Last when it last grew.
	Since int64 `json:"since,omitzero"`
	Last  int64 `json:"last,omitzero"`
	// Latest is the spend of the slot that holds Last, and Earlier that of the one before.
	Latest  events.Money `json:"latest_usd,omitzero"`
	Earlier events.Money `json:"earlier_usd,omitzero"`
}

// spans returns the length of a slot, and the least time over which a rate is taken, so that a burst
// is no rate. A longer budget's takes in the night.
func (p Pace) spans() (slot, least int64) {
	if strings.Contains(p.Budget, string(Daily)) {
		return int64(2 * time.Hour / time.Second), int64(time.Hour / time.Second)
	}
	return int64(3 * day / time.Second), int64(day / time.Second)
}

// at returns the pace with the slots of a later time.
func (p Pace) at(now int64) Pace {
	slot, _ := p.spans()
	switch passed := now/slot - p.Last/slot; {
	case passed == 1:
		p.Earlier, p.Latest = p.Latest, 0
	case passed > 1:
		p.Earlier, p.Latest = 0, 0
	}
	return p
}

// Follow takes in what a standing has spent since the last look. What is not counted can only lower the pace.
func (p *Pace) Follow(s Standing, now time.Time, counted bool) {
	change := s.Spent - p.Seen
	if window := max(0, s.Start.Unix()); window != p.Window {
		change = s.Spent
		p.Window = window
	}
	p.Seen = s.Spent
	if change < 0 { // a wrong charge was taken back
		p.Earlier = max(0, p.Earlier+min(0, p.Latest+change))
		p.Latest = max(0, p.Latest+change)
	}
	if change <= 0 || !counted {
		return
	}
	*p = p.at(now.Unix())
	if idle := p.Latest == 0 && p.Earlier == 0; idle || p.Since > now.Unix() {
		p.Since = now.Unix()
	}
	p.Last = now.Unix()
	p.Latest = events.Sum(p.Latest, change)
}

// NewPace begins to follow a standing. When its spend so far happened is not known.
func NewPace(s Standing) Pace {
	return Pace{Budget: s.Budget.Name(), BYOK: s.Budget.IncludeBYOK, Seen: s.Spent, Window: max(0, s.Start.Unix())}
}

// Lasted is for how long the spending has gone on.
func (p Pace) Lasted() time.Duration { return time.Duration(p.Last-p.Since) * time.Second }

// PerDay is the recent rate: of the last 2 to 4 hours for a daily budget, and else of the last 3 to 6 days.
func (p Pace) PerDay(now time.Time) events.Money {
	at := max(now.Unix(), p.Last)
	p = p.at(at)
	slot, least := p.spans()
	seconds := max(least, at-max(p.Since, at-at%slot-slot))
	rate := float64(events.Sum(p.Latest, p.Earlier)) * day.Seconds() / float64(seconds)
	return events.Money(min(rate, float64(events.MaxMoney/2)))
}

// PaceOf returns the pace of one of the account's budgets, or nil.
func (b *Balance) PaceOf(budget Budget) *Pace {
	i := slices.IndexFunc(b.Paces, func(p Pace) bool { return p.Budget == budget.Name() && p.BYOK == budget.IncludeBYOK })
	if i < 0 {
		return nil
	}
	return &b.Paces[i]
}

// RunsOut returns when the credit will be spent at a rate, to the minute. It is zero if the credit is
// spent already, or lasts until the reset or for ten years.
func (s Standing) RunsOut(perDay events.Money, now time.Time) time.Time {
	const mostDays = 3653
	if perDay == 0 || s.Remaining() == 0 {
		return time.Time{}
	}
	days := float64(s.Remaining()) / float64(perDay)
	if days > mostDays {
		return time.Time{}
	}
	at := now.Add(time.Duration(days * float64(day))).Truncate(time.Minute).UTC()
	if !s.End.IsZero() && !at.Before(s.End) {
		return time.Time{}
	}
	return at
}
