package corpus_test

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

// Most of these alarms are right. They stand in for false ones here, as real calls in real sessions.
func TestEveryRealAlarmHasAProposal(t *testing.T) {
	files, _ := filepath.Glob(outside.Path(t, "corpus/*.jsonl.gz"))
	inForce := policy.Default()
	reaches := map[string]int{}
	var entries []replay.Entry
	history := func(_ context.Context, fn func(*replay.Entry) error) (err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			err = fn(&entries[i])
		}
		return err
	}
	propose := func() {
		defer func() { entries = nil }()
		alarm, err := replay.LastAlarm(t.Context(), history, "", "")
		rig.Must(t, err)
		if alarm == nil {
			return
		}
		proposal, err := replay.Propose(t.Context(), history, events.Default, *alarm, inForce)
		switch {
		case err != nil:
			t.Errorf("%s, %+v: %v", entries[0].Event.SessionID, alarm, err)
		case strings.Contains(proposal.Adds, "role: poll") || strings.Contains(proposal.Adds, "loop_key: false"):
			reaches["the exact calls"]++
		case strings.Contains(proposal.Adds, "when:"):
			reaches["calls like them"]++
		case strings.Contains(proposal.Adds, "tools:"):
			reaches["the tool"]++
		default:
			reaches["the tenant"]++
		}
	}
	reader := &transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}
	rig.Must(t, replay.Files(reader, files...)(t.Context(), func(e *replay.Entry) error {
		if len(entries) > 0 && entries[0].Event.SessionID != e.Event.SessionID {
			propose()
		}
		event, err := events.Decode(bytes.Clone(e.Data))
		entries = append(entries, replay.Entry{Event: event, Policy: inForce})
		return err
	}))
	propose()
	rig.Equal(t, len(reaches) > 0, true)
	for _, reach := range slices.Sorted(maps.Keys(reaches)) {
		t.Logf("%d proposals loosen %s", reaches[reach], reach)
	}
}
