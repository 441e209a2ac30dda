package fleet

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/session"
)

// Tally keeps the running totals of one partition of the events topic.
type Tally struct {
	Source int

	totals  map[Subject]*tallied
	unsent  []*tallied
	unsaved []*tallied
	ready   []Total // cut off by a new minute
	minute  int64
}

type tallied struct {
	Total
	unsent, unsaved bool
}

// Load adds a stored total.
func (t *Tally) Load(data []byte) error {
	total, err := DecodeTotal(data)
	if err == nil {
		t.find(total.Subject).Total = *total
		t.minute = max(t.minute, total.Clock/60_000)
	}
	return err
}

func (t *Tally) find(s Subject) *tallied {
	total := t.totals[s]
	if total == nil {
		if t.totals == nil {
			t.totals = map[Subject]*tallied{}
		}
		total = &tallied{Total: Total{Version: formatVersion, Subject: s, Source: t.Source}}
		t.totals[s] = total
	}
	return total
}

// Count adds what the session fold made of an event, which lies just below the offset next.
func (t *Tally) Count(e *events.Event, out *session.Output, clock, next int64) {
	if out.Repeat {
		return
	}
	if out.Spend > 0 {
		t.add(Subject{Spend, e.Tenant, e.KeyID, ""}, Counts{Nano: int64(out.Spend), BYOK: int64(out.BYOKSpend)}, clock, next)
	}
	if out.Unpriced {
		t.add(Subject{Unpriced, e.Tenant, "", e.Model}, Counts{Count: 1, Nano: int64(out.Spend)}, clock, next)
	}
	if out.Stopped {
		t.add(Subject{Stops, e.Tenant, "", ""}, Counts{Count: 1}, clock, next)
	}
	if c := (Counts{Count: one(out.Failed), OK: one(out.Succeeded), Failing: one(out.NewlyFailing), Looping: one(out.NewlyLooping)}); c != (Counts{}) {
		t.add(Subject{Tool, "", "", out.Tool}, c, clock, next)
	}
	if e.Type == events.ProviderError && (e.Status == "402" || e.LimitSource != "") {
		t.add(Subject{Provider, e.Tenant, e.KeyID, e.LimitSource}, Counts{Count: 1}, clock, next)
	}
}

func one(if1 bool) int64 {
	if if1 {
		return 1
	}
	return 0
}

func (t *Tally) add(s Subject, c Counts, clock, next int64) {
	// What a total adds is dated by its clock. So one never spans two minutes, let alone two days,
	// however much of a backlog is folded at once.
	if minute := clock / 60_000; minute > t.minute {
		t.ready = t.Unsent()
		if clock/dayMillis > t.minute*60_000/dayMillis {
			t.totals, t.unsaved = nil, nil
		}
		t.minute = minute
	}
	total := t.find(s)
	if total.day() < clock/dayMillis {
		total.Counts = Counts{}
	}
	total.Counts, total.Clock, total.Next = total.Counts.with(c, events.Sum), clock, next
	if !total.unsent {
		total.unsent, t.unsent = true, append(t.unsent, total)
	}
	if !total.unsaved {
		total.unsaved, t.unsaved = true, append(t.unsaved, total)
	}
}

// Unsent returns the totals that have grown since the last call. They must be published in order.
func (t *Tally) Unsent() []Total {
	totals := t.ready
	for _, total := range t.unsent {
		total.unsent, totals = false, append(totals, total.Total)
	}
	t.ready, t.unsent = nil, t.unsent[:0]
	return totals
}

// Changes calls put for each of today's totals that has grown since the last call.
func (t *Tally) Changes(put func(key string, value []byte)) {
	for _, total := range t.unsaved {
		total.unsaved = false
		put(total.Key(), total.Encode())
	}
	t.unsaved = t.unsaved[:0]
}

// TotalExpired reports whether a stored total is of an earlier day.
func TotalExpired(stored []byte, clock int64) bool {
	total, err := DecodeTotal(stored)
	return err == nil && total.day() < clock/dayMillis
}
