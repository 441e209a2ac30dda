package notify

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

// alert is one record of the named incident.
func alert(incident, status, tenant string) *events.Alert {
	return &events.Alert{
		Kind: events.KindAlert, ID: incident + " " + status, Incident: incident, Status: status, Tenant: tenant,
		Name: events.AlertBudgetWarning, Severity: events.Warning,
	}
}

func encode(alert *events.Alert) []byte {
	value, err := events.Control{Alert: alert}.Encode()
	if err != nil {
		panic(err)
	}
	return value
}

func TestRepeatsAndOtherRecordsChangeNothing(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		journal := NewJournal(nil, hclog.NewNullLogger())
		var log [][]byte
		var firsts []int64
		var open []string
		add := func(value []byte) {
			offset := int64(len(log))
			log = append(log, value)
			journal.add(&stream.Batch{Records: []stream.Record{{Offset: offset, Value: value}}, Next: offset + 1})
		}
		add([]byte(`not JSON, "alert"`))
		t.Repeat(map[string]func(*rapid.T){
			"fire": func(*rapid.T) {
				open, firsts = append(open, fmt.Sprint(len(log))), append(firsts, int64(len(log)))
				add(encode(alert(open[len(open)-1], events.Firing, "")))
			},
			"resolve": func(t *rapid.T) {
				if len(open) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(open)-1).Draw(t, "incident")
				firsts = append(firsts, int64(len(log)))
				add(encode(alert(open[i], events.Resolved, "")))
				open = slices.Delete(open, i, i+1)
			},
			"repeat":  func(t *rapid.T) { add(rapid.SampledFrom(log).Draw(t, "record")) },
			"command": func(*rapid.T) { add([]byte(`{"kind":"command","tool":"alert"}`)) },
		})
		var firing []string
		for _, a := range journal.Firing() {
			firing = append(firing, a.Incident)
		}
		if !slices.Equal(firing, open) {
			t.Fatalf("firing %v, want %v", firing, open)
		}
		cut := rapid.IntRange(0, len(firsts)).Draw(t, "records lost to retention")
		if cut > 0 {
			journal.forgetBefore(firsts[cut-1] + 1)
		}
		var found []int64
		for next := int64(0); ; {
			offset, ok, _ := journal.seek(next, func(entry) bool { return true })
			if !ok {
				break
			}
			found, next = append(found, offset), offset+1
		}
		if !slices.Equal(found, firsts[cut:]) || len(journal.seen) != len(found) {
			t.Fatalf("offsets %v and %d ids, want %v", found, len(journal.seen), firsts[cut:])
		}
	})
}
