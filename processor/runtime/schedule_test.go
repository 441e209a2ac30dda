package runtime

import (
	"testing"
	"time"

	"github.com/doomstop/doomstop/state"
)

func TestACheckpointWaitsUntilItIsWorthWriting(t *testing.T) {
	const kB = 1000
	began := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		changed, input int
		busy, paused   time.Duration
		want           bool
	}{
		"little input":               {changed: 1000 * kB, input: 3999 * kB, busy: time.Minute},
		"much input":                 {changed: 1000 * kB, input: 4000 * kB, busy: time.Minute, want: true},
		"over a trickle":             {changed: 61 * kB, busy: time.Minute},
		"a trickle":                  {changed: 59 * kB, busy: time.Minute, want: true},
		"a small state, and a pause": {changed: 10 * kB, paused: time.Second, want: true},
		"a gap between bursts":       {changed: 40 * kB, paused: 4 * time.Second},
		"a longer gap":               {changed: 40 * kB, paused: 5 * time.Second, want: true},
		"the longest pause":          {changed: 1000 * kB, paused: reportAtLatest, want: true},
		"a long time":                {changed: 1000 * kB, busy: checkpointAtLatest, want: true},
	} {
		s := schedule{trickle: kB}
		s.touch(began, 1, 0)
		s.touch(began.Add(c.busy), 1, c.input)
		s.reported()
		now := began.Add(c.busy + c.paused)
		if got := s.worthWriting(now, c.changed); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
		next := s.reportAt(state.Size{Changed: 1, ChangedBytes: c.changed})
		if !s.worthWriting(next, c.changed) {
			t.Errorf("%s: with no more input, the next report would carry nothing", name)
		}
	}
}
