package processor

import (
	"testing"
	"time"
)

func TestACheckpointWaitsUntilItIsWorthWriting(t *testing.T) {
	const changed = 1 << 20
	began := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		input, trickle int
		last, asked    time.Duration
		want           bool
	}{
		"little input":     {input: changed, last: time.Minute, asked: time.Minute},
		"over a trickle":   {input: changed, trickle: changed / 61, last: time.Minute, asked: time.Minute},
		"a trickle":        {input: changed, trickle: changed / 59, last: time.Minute, asked: time.Minute, want: true},
		"much input":       {input: inputPerChange * changed, last: time.Minute, asked: time.Minute, want: true},
		"the input pauses": {input: changed, last: time.Minute, asked: time.Minute + reportAfter, want: true},
		"a long time":      {input: changed, last: checkpointAtLatest, asked: checkpointAtLatest, want: true},
	} {
		var s schedule
		s.touch(began, 1, 0)
		s.reported()
		s.touch(began.Add(c.last), 1, c.input)
		if got := s.worthWriting(began.Add(c.asked), changed, c.trickle); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
