package transcript

import (
	"cmp"
	"math/bits"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// usageOf reads a bare usage object, or returns nil if there is none. One that says nothing
// readable is marked for an estimate, so that it cannot pass as free.
func usageOf(object gjson.Result, model string) *events.Event {
	if !object.IsObject() || len(object.Map()) == 0 {
		return nil
	}
	e, found := provider.ReadUsage([]byte(object.Raw))
	e.Model = cmp.Or(e.Model, model)
	e.Estimated = e.Estimated || !found
	return statedZero(&e)
}

// usageIn reads the usage of a provider's reply or of a message, or returns nil if there is none.
func usageIn(reply gjson.Result, model string) *events.Event {
	e, found := provider.Read([]byte(reply.Raw))
	if !found {
		return usageOf(reply.Get("usage"), model)
	}
	e.Model = cmp.Or(e.Model, model)
	return statedZero(&e)
}

// statedZero keeps a usage whose counts are all 0 from being charged as one that is missing.
func statedZero(e *events.Event) *events.Event {
	if e.InputTokens == 0 && e.OutputTokens == 0 && len(e.Parts) == 0 && e.Cost == nil && !e.Estimated {
		e.Cost = new(events.Money)
	}
	return e
}

// sharedCost shares a session's reported cost among its steps, by their tokens.
type sharedCost struct {
	left   events.Money
	weight int64 // of the steps that have had no share yet
}

func weightOf(usage *events.Event) int64 {
	if usage == nil {
		return 1
	}
	return min(usage.InputTokens+usage.OutputTokens, 1<<32) + 1
}

func (s *sharedCost) take(weight int64) *events.Money {
	high, low := bits.Mul64(uint64(s.left), uint64(weight))
	share, _ := bits.Div64(high, low, uint64(s.weight))
	s.left -= events.Money(share)
	s.weight -= weight
	return new(events.Money(share))
}
