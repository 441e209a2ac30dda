package runtime

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/summaries"
	"github.com/doomstop/doomstop/state"
)

func (w *world) changelog(partition int) state.Changelog {
	return state.Changelog{Log: &client{world: w}, Topic: w.topics.SessionChangelog, Partition: partition}
}

// storedSessions reads whole changelogs, and so depends on neither the summaries nor the index.
func (w *world) storedSessions(partition int) map[string][]byte {
	values, _, err := w.changelog(partition).Scan(w.t.Context(), func(key, _ []byte) bool { return key[0] == sessionTag })
	w.must(err)
	return values
}

func (w *world) summaryTable(records []stream.Record) *summaries.Table {
	var table summaries.Table
	for i := range records {
		w.must(table.Add(&records[i]))
	}
	return &table
}

// checkSummaries returns how many live sessions are caught.
func (w *world) checkSummaries(table *summaries.Table) (caught int) {
	w.t.Helper()
	for partition := range homes {
		for key, value := range w.storedSessions(partition) {
			var s session.State
			w.must(s.Decode(value))
			if s.Expired(w.inputAt) {
				continue
			}
			got := table.Get(session.SplitKey(key[1:]))
			if !s.Caught() {
				if got != nil && !got.Expired(time.UnixMilli(w.inputAt)) {
					w.t.Fatalf("%q was never caught, and has the summary %+v", key, got)
				}
				continue
			}
			caught++
			if got == nil || !reflect.DeepEqual(got.Summary, s.Summary()) {
				w.t.Fatalf("%q has the summary %+v, want %+v", key, got, s.Summary())
			}
		}
	}
	return caught
}

func (w *world) checkLookups() {
	w.t.Helper()
	for partition := range homes {
		for key, want := range w.storedSessions(partition) {
			_, id := session.SplitKey(key[1:])
			lookup := summaries.Lookup{
				Changelog:  w.changelog(partition),
				IndexTopic: w.topics.SessionIndex,
				Picks:      func(e summaries.Entry) bool { return e.ID == summaries.HashID(id) },
			}
			var got []byte
			_, err := lookup.Read(w.t.Context(), func(changed, value []byte) {
				if string(changed) == key {
					got = bytes.Clone(value)
				}
			})
			w.must(err)
			if !bytes.Equal(got, want) {
				w.t.Fatalf("the lookup of %q gave %x, want %x", key, got, want)
			}
		}
	}
}

// compacted keeps the last record of each key, as Kafka will.
func compacted(records []stream.Record) (kept []stream.Record) {
	last := map[string]stream.Record{}
	for _, r := range records {
		last[string(r.Key)] = r
	}
	for _, r := range last {
		kept = append(kept, r)
	}
	return kept
}

func TestSummariesAndLookupsOutlastFaults(t *testing.T) {
	repaired := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.fill(seed % 6)
			w.fixedAdmin = w.admin()
			w.suffer()
			w.checkLookups()
			records := w.logs[w.topics.Summaries][0].Records
			// A former owner's first write lands last.
			records = append(records, records[0])
			table := w.summaryTable(records)
			if w.checkSummaries(table) == 0 {
				t.Fatal("no session was caught")
			}
			repairs, err := table.Repairs()
			w.must(err)
			repaired += len(repairs)
			w.checkSummaries(w.summaryTable(compacted(append(records, repairs...))))
		})
	}
	if repaired == 0 {
		t.Error("nothing needed a repair")
	}
}

func TestSessionsThatVersion1StoppedGetSummaries(t *testing.T) {
	w := openFixture(t, "testdata/v1")
	w.logs[w.topics.Summaries] = []*partitionLog{{}}
	w.logs[w.topics.SessionIndex] = []*partitionLog{{}, {}}
	w.checkLookups()
	w.settle(w.addNode())
	table := w.summaryTable(w.logs[w.topics.Summaries][0].Records)
	w.checkSummaries(table)
	w.checkLookups()
	if late := table.Get("default", "late"); late == nil || !late.Stopped {
		t.Errorf("the stopped session has the summary %+v", late)
	}

	published := len(w.logs[w.topics.Summaries][0].Records)
	w.close()
	w.settle(w.addNode())
	if again := len(w.logs[w.topics.Summaries][0].Records); again != published {
		t.Errorf("the next owner published %d summaries again", again-published)
	}
}

func TestAnAcceptedLossBringsTheSummariesBack(t *testing.T) {
	w := newWorld(t, 1)
	w.fill(1)
	n := w.addNode()
	w.settle(n)
	w.logs[w.topics.Summaries] = []*partitionLog{{}}
	w.must(w.admin().Submit(t.Context(), admin.Entry{Kind: admin.Accept}))
	w.settle(n)
	if w.checkSummaries(w.summaryTable(w.logs[w.topics.Summaries][0].Records)) == 0 {
		t.Fatal("no session was caught")
	}
}
