package replay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

const day = 24 * time.Hour

// dated gives each line of events its time, and puts another session's event after it.
func dated(lines string, timeOf func(line int) time.Duration) string {
	start := time.Date(2024, 3, 1, 9, 0, 0, 0, time.UTC)
	var text strings.Builder
	for i, line := range strings.Split(strings.TrimSpace(lines), "\n") {
		fmt.Fprintf(&text, "{\"time\":%q,%s\n", start.Add(timeOf(i)).Format(time.RFC3339), line[1:])
		fmt.Fprintf(&text, "{\"time\":%q,\"session_id\":\"other\",\"type\":\"turn\"}\n", start.Format(time.RFC3339))
	}
	return text.String()
}

func totalsOf(t *testing.T, input string) (totals report.Session) {
	result, _ := replayed(t, input, Options{Compare: true, Suggest: true})
	rig.Must(t, result.Sessions(func(s *report.Session) error {
		if s.ID == "s" {
			totals = *s
		}
		return nil
	}))
	return totals
}

func TestOneWrongDateInAFileChangesNoVerdict(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		// The loop is stopped at step 6, and at $10 a step the cap of $50 is reached at step 5.
		cost := rapid.SampledFrom([]string{"0.01", "10"}).Draw(rt, "cost")
		lines := failing("s", "", 8, cost)
		from := rapid.IntRange(0, 20).Draw(rt, "first wrong line")
		to := from + rapid.IntRange(1, 3).Draw(rt, "lines with that date")
		skew := rapid.SampledFrom([]time.Duration{-9000 * day, -400 * day, 2 * time.Hour, 2 * day, 400 * day, 30000 * day}).Draw(rt, "skew")

		want := totalsOf(t, dated(lines, func(line int) time.Duration { return time.Duration(line) * time.Second }))
		got := totalsOf(t, dated(lines, func(line int) time.Duration {
			if from <= line && line < to {
				return skew
			}
			return time.Duration(line) * time.Second
		}))
		if !want.Stopped || fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
			rt.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestARealGapExpiresASessionAtItsFirstEvent(t *testing.T) {
	for _, steps := range []int{2, 3} {
		var lines strings.Builder
		for step := range steps {
			fmt.Fprintf(&lines, "{\"session_id\":\"s\",\"type\":\"usage\",\"step\":%d,\"cost_usd\":30}\n", step)
		}
		got := totalsOf(t, dated(lines.String(), func(line int) time.Duration { return time.Duration(line) * 30 * day }))
		rig.Equal(t, got.Cost, events.Money(30*steps)*events.Dollar)
		if got.Worst == events.Stop {
			t.Errorf("%d steps a month apart reached one cap", steps)
		}
	}
}
