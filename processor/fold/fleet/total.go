package fleet

import (
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/policy"
)

// Kind says what a total counts.
type Kind string

const (
	Spend      Kind = "spend"      // of a tenant's key
	Model      Kind = "model"      // the part of a key's spend, tokens, catches and coverage that is one model's
	Stops      Kind = "stops"      // of a tenant's sessions
	Tool       Kind = "tool"       // results and loops, over all tenants
	Provider   Kind = "provider"   // limit errors on a key, by limit_source
	Unpriced   Kind = "unpriced"   // a tenant's uses of a model that has no price
	Unreported Kind = "unreported" // a tenant's uses of a model whose usage had to be guessed
	Unread     Kind = "unread"     // a key's spans with usage that was not read, by attribute
)

// Subject is what a total is about.
type Subject struct {
	Kind Kind `json:"kind"`
	events.Account
	Name string `json:"name,omitzero"`
}

// separator is not valid UTF-8, so no name holds it.
const separator = "\xff"

// Key is unique to the subject.
func (s Subject) Key() string {
	key := strings.Join([]string{string(s.Kind), s.Tenant, s.KeyID, s.Name}, separator)
	if !s.Plain() {
		key += separator + strings.Join(s.Names()[2:], separator)
	}
	return key
}

// Home returns the subject's partition. A tenant's keys share one, where they add up.
func (s Subject) Home(partitions int) int {
	if s.Kind == Tool {
		return stream.Home(s.Name, partitions)
	}
	return stream.Home(s.Tenant, partitions)
}

// Counts are the figures of a total. Each kind uses some.
type Counts struct {
	Count     int64 `json:"count,omitzero"`     // stops, errors, uses, or a tool's failed calls
	Nano      int64 `json:"nano,omitzero"`      // nano-dollars
	BYOK      int64 `json:"byok,omitzero"`      // the part of Nano that was spent with the tenant's own provider key
	Estimated int64 `json:"estimated,omitzero"` // the part of Nano that is an estimate
	OK        int64 `json:"ok,omitzero"`        // a tool's successful calls
	Failing   int64 `json:"failing,omitzero"`   // sessions, each once per alert window
	Looping   int64 `json:"looping,omitzero"`
	Catches
	Coverage coverage.Counts    `json:"coverage,omitzero"`
	Tokens   policy.TokenCounts `json:"tokens,omitzero"`
}

// with combines each figure with the other's.
func (c Counts) with(other Counts, op func(a, b int64) int64) Counts {
	return Counts{
		Count:     op(c.Count, other.Count),
		Nano:      op(c.Nano, other.Nano),
		BYOK:      op(c.BYOK, other.BYOK),
		Estimated: op(c.Estimated, other.Estimated),
		OK:        op(c.OK, other.OK),
		Failing:   op(c.Failing, other.Failing),
		Looping:   op(c.Looping, other.Looping),
		Catches:   c.Catches.with(other.Catches, op),
		Coverage:  c.Coverage.With(other.Coverage, op),
		Tokens:    c.Tokens.With(other.Tokens, op),
	}
}

// Catches count the commands that sessions were given.
type Catches struct {
	Observes int64 `json:"observes,omitzero"`
	Blocks   int64 `json:"blocks,omitzero"`
	Stops    int64 `json:"stops,omitzero"`
}

func (c Catches) with(other Catches, op func(a, b int64) int64) Catches {
	return Catches{Observes: op(c.Observes, other.Observes), Blocks: op(c.Blocks, other.Blocks), Stops: op(c.Stops, other.Stops)}
}

// Plus adds two counts.
func (c Catches) Plus(other Catches) Catches { return c.with(other, events.Sum) }

// Above is how far each count exceeds the other's.
func (c Catches) Above(other Catches) Catches { return c.with(other, excess) }

func excess(a, b int64) int64 { return max(0, a-b) }

func (c Counts) plus(other Counts) Counts { return c.with(other, events.Sum) }

// above is how far each figure exceeds the other's.
func (c Counts) above(other Counts) Counts { return c.with(other, excess) }

func (c Counts) isZero() bool { return c == Counts{} }

// full reports whether the dollars have reached the most that can be counted.
func (c Counts) full() bool { return c.Nano == int64(events.MaxMoney) }

// Total is what one partition of the events topic has counted of a subject so far in one UTC day
// of its clock. Totals never fall, so the fleet fold can tell a redelivery from news. Version 1
// wrote them as JSON.
type Total struct {
	Version int `json:"version"`
	Subject
	Source int `json:"source"`
	// Round is how often the counts have begun again that day, because they were full.
	Round  int64  `json:"round,omitzero"`
	Counts Counts `json:"counts"`
	// Clock and Next are the source's, just after the last event that added to the counts.
	Clock int64 `json:"clock"`
	Next  int64 `json:"next"`
	// Sessions are a few of those that have added to the counts since the total before.
	Sessions []events.AlertSession `json:"sessions,omitempty"`
}

func (t *Total) day() int64 { return t.Clock / dayMillis }

// source is the greatest total that one source has sent, in its latest day and round.
type source struct {
	Day    int64  `json:"day"`
	Round  int64  `json:"round,omitzero"`
	Counts Counts `json:"counts"`
}

// merge returns what a total adds to those before it from the same source. The last total of a day
// or a round arrives before the first of the next, so one from an earlier one is a redelivery.
func (s *subject) merge(t *Total) (added Counts, changed bool) {
	known := s.Sources[t.Source]
	switch {
	case t.day() < known.Day, t.day() == known.Day && t.Round < known.Round:
		return Counts{}, false
	case t.day() > known.Day, t.Round > known.Round:
		known = source{Day: t.day(), Round: t.Round}
	case known.Counts.full() && t.Version > 1:
		// Only version 1 let a total fill. This source has since folded the event that filled it
		// again, and refused it, so it counts on from a lower figure.
		known.Counts = t.Counts
		changed = true
	}
	added = t.Counts.above(known.Counts)
	if added.isZero() && !changed {
		return added, false
	}
	if s.Sources == nil {
		s.Sources = map[int]source{}
	}
	known.Counts = known.Counts.plus(added)
	s.Sources[t.Source] = known
	return added, true
}
