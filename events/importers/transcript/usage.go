package transcript

import (
	"cmp"
	"math/bits"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// usageOf reads a bare usage object, or returns nil if it is absent or counts nothing. One that
// has figures and cannot be read is marked for an estimate, so that it does not pass as free.
func usageOf(object gjson.Result, model string) *events.Event {
	if !object.IsObject() {
		return nil
	}
	e, found := provider.ReadUsage([]byte(object.Raw))
	if !found && !hasFigure(object) {
		return nil
	}
	e.Model = cmp.Or(e.Model, model)
	e.Estimated = e.Estimated || !found
	return &e
}

// hasFigure reports whether an object counts something that is not a total, which may be a guess.
func hasFigure(object gjson.Result) bool {
	for name, value := range object.ForEach {
		if value.Float() != 0 && !strings.HasPrefix(name.Str, "total") {
			return true
		}
	}
	return false
}

// usageIn reads the usage of a provider's reply or of a message, or returns nil if there is none.
func usageIn(reply gjson.Result, model string) *events.Event {
	e, found := provider.Read([]byte(reply.Raw))
	if !found {
		return usageOf(reply.Get("usage"), model)
	}
	e.Model = cmp.Or(e.Model, model)
	return &e
}

// freeUsage marks a step of which a log has no usage.
func freeUsage(model string) *events.Event {
	return &events.Event{Type: events.Usage, Model: model, Cost: new(events.Money)}
}

// sharedCost shares a session's reported cost among its steps, by their tokens.
type sharedCost struct {
	left   events.Money
	weight int64 // of the steps that have had no share yet
	// evenly is true if no step has tokens of its own.
	evenly bool
}

func weightOf(usage *events.Event) int64 {
	if usage == nil {
		return 1
	}
	return min(max(usage.InputTokens+usage.OutputTokens, 0), 1<<32) + 1
}

func (s *sharedCost) take(usage *events.Event) *events.Money {
	weight := weightOf(usage)
	if s.evenly {
		weight = weightOf(nil)
	}
	high, low := bits.Mul64(uint64(s.left), uint64(weight))
	share, _ := bits.Div64(high, low, uint64(s.weight))
	s.left -= events.Money(share)
	s.weight -= weight
	return new(events.Money(share))
}

// addTokens adds a usage's counts to a sum, or with a sign of -1 takes them from it.
func addTokens(sum *events.Event, usage events.Event, sign int64) {
	sum.InputTokens += sign * usage.InputTokens
	sum.OutputTokens += sign * usage.OutputTokens
	sum.CacheReadTokens += sign * usage.CacheReadTokens
	sum.CacheWriteTokens += sign * usage.CacheWriteTokens
	sum.Requests += sign * usage.Requests
}

// coversTokens reports whether a running total can have come from an earlier one.
func coversTokens(total, earlier events.Event) bool {
	return total.InputTokens >= earlier.InputTokens && total.OutputTokens >= earlier.OutputTokens &&
		total.CacheReadTokens >= earlier.CacheReadTokens && total.CacheWriteTokens >= earlier.CacheWriteTokens
}
