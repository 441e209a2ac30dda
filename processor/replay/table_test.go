package replay

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/bench/workload"
)

func TestSpillingToDiskChangesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	load := workload.New(workload.Shape{Seed: 1, Events: 10_000, Sessions: 200})
	history := func(_ context.Context, fn func(*Entry) error) error {
		for sample := range load.Range(0, load.Events, nil) {
			e, err := events.Decode(sample.JSON)
			if err == nil {
				err = fn(&Entry{Event: e})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	replayed := func(room int) string {
		var out strings.Builder
		r := newResult(Options{Timelines: KeepAll, Compare: true, Content: true, Control: func(c events.Control, _ *Entry) error {
			_, err := fmt.Fprintln(&out, c.ID())
			return err
		}})
		defer r.Close()
		r.sessions.room, r.sessions.packedRoom, r.effects.room = room, room, 10*room
		if err := history(t.Context(), r.take); err != nil {
			t.Fatal(err)
		}
		page, err := r.Overview("workload", 5)
		if err != nil || r.WriteHTML(&out, page) != nil || len(page.Flagged) == 0 || (r.sessions.db != nil) != (room < tableBytes) {
			t.Fatalf("%d flagged, spilled %t, %v", len(page.Flagged), r.sessions.db != nil, err)
		}
		return out.String()
	}
	if replayed(100_000) != replayed(tableBytes) {
		t.Error("the results differ")
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
