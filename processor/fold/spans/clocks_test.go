package spans_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/test/seeded"
)

func drawSkew(t *rapid.T) float64 {
	size := rapid.SampledFrom([]float64{2, 30, 300, 3600, 86400, 365 * 86400}).Draw(t, "seconds")
	return size * rapid.SampledFrom([]float64{1, -1}).Draw(t, "sign")
}

// skewSome moves one span, or all from one on, or every tool's, as a host's clock would.
func skewSome(t *rapid.T, spans []Span) {
	skew := drawSkew(t)
	first := rapid.IntRange(0, len(spans)-1).Draw(t, "first")
	which := rapid.SampledFrom([]string{"one", "the rest", "its trace", "the tools"}).Draw(t, "which")
	for i, s := range spans {
		moves := map[string]bool{"one": i == first, "the rest": i >= first, "its trace": s.Trace == spans[first].Trace, "the tools": s.ID%10 == 1}
		if moves[which] {
			spans[i].From += skew
			spans[i].To += skew
		}
	}
}

func TestNoClockHidesALoop(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		style := styles().Draw(t, "style")
		earlier := Run{Trace: 1, Session: "s", Steps: 2, Healthy: true}.GenAI()[:4]
		looping := style.Spans(Run{Trace: 2, Session: "s", From: 10}, loop(12))
		beside := Run{Trace: 3, Session: "s", Steps: 1, From: 11.55, Healthy: true}.GenAI()[:1]
		spans := slices.Concat(earlier, looping[:1], beside, looping[1:])
		skewSome(t, spans)
		if got := fold(t, apart(spans)...); !got.stopped || got.cost != 15*cent {
			t.Fatalf("%+v", got)
		}
	})
}

func TestNoClockJoinsTurnsIntoALoop(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		style := styles().Draw(t, "style")
		var spans []Span
		for i := range 10 {
			steps := loop(2)
			for n := range steps {
				steps[n].ID += otlptest.TraceID(i)
			}
			spans = append(spans, style.Spans(Run{Trace: i + 1, Session: "s", From: float64(20 * i)}, steps)...)
		}
		skewSome(t, spans)
		if got := fold(t, apart(spans)...); got.blocked || got.stopped || got.cost != 20*cent {
			t.Fatalf("%+v", got)
		}
	})
}
