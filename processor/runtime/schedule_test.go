package runtime

import (
	"testing"
	"time"
)

func TestFlushesAndCheckpointsWaitLongerTheMoreThereIs(t *testing.T) {
	began := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		records, changedBytes int
		busy                  time.Duration
		flush, checkpoint     time.Duration
	}{
		"one event":  {records: 1, changedBytes: 500, flush: time.Second, checkpoint: time.Second},
		"light load": {records: 300, changedBytes: 80_000, busy: time.Hour, flush: 3 * time.Second, checkpoint: 20 * time.Second},
		"heavy load": {records: 1e6, changedBytes: 1e8, busy: time.Hour, flush: 10 * time.Second, checkpoint: 90 * time.Second},
		"a burst":    {records: 1e6, changedBytes: 1e8, busy: 2 * time.Second, flush: 3 * time.Second, checkpoint: 7 * time.Second},
	} {
		var s schedule
		if s.flushDue(began) || !s.checkpointAt(0).IsZero() {
			t.Fatal("something is due with no input")
		}
		s.touch(began, 0, 0)
		s.touch(began.Add(c.busy), c.records, 0)
		flush, checkpoint := s.flushAt().Sub(began), s.checkpointAt(c.changedBytes).Sub(began)
		if flush != c.flush || checkpoint != c.checkpoint {
			t.Errorf("%s: a flush after %s, and a checkpoint after %s", name, flush, checkpoint)
		}
	}
}
