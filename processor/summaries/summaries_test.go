package summaries_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/summaries"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func record(t rapid.TB, id string, next int64, expires time.Time) stream.Record {
	r := summaries.Of("acme", id, new(session.State), summaries.Point{Clock: 1, Next: next})
	r.Steps = next
	r.Expires = expires
	encoded, err := r.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func tableOf(t rapid.TB, records ...stream.Record) *summaries.Table {
	var table summaries.Table
	for i := range records {
		if err := table.Add(&records[i]); err != nil {
			t.Fatal(err)
		}
	}
	return &table
}

func TestTheLatestWinsInAnyOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		points := rapid.SliceOfN(rapid.Int64Range(1, 9), 1, 12).Draw(t, "points")
		var records []stream.Record
		for _, next := range points {
			records = append(records, record(t, "s", next, time.Time{}))
		}
		table := tableOf(t, records...)
		repairs, err := table.Repairs()
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, repairs...)
		compacted := tableOf(t, records[len(records)-1])
		if want := slices.Max(points); table.Get("acme", "s").Steps != want || compacted.Get("acme", "s").Steps != want {
			t.Fatalf("got %+v and, once compacted, %+v", table.Get("acme", "s"), compacted.Get("acme", "s"))
		}
		if left, _ := tableOf(t, records...).Repairs(); len(left) > 0 {
			t.Fatal("a repair needs a repair")
		}
	})
}

func TestAnExpiredSessionGoesUnlessItHasComeBack(t *testing.T) {
	now := time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC)
	old := []stream.Record{record(t, "gone", 1, now), record(t, "back", 1, now), record(t, "live", 1, now.Add(time.Second))}
	table := tableOf(t, old...)
	rig.Equal(t, len(slices.Collect(table.Live(now))), 1)
	deletions := table.Deletions(now)
	rig.Equal(t, len(deletions), 2)

	table = tableOf(t, slices.Concat(old, []stream.Record{record(t, "back", 2, now.Add(time.Hour))}, deletions)...)
	repairs, err := table.Repairs()
	rig.Must(t, err)
	if table.Get("acme", "gone") != nil || table.Get("acme", "back").Steps != 2 || len(repairs) != 1 {
		t.Errorf("gone is %+v and back is %+v, with %d repairs", table.Get("acme", "gone"), table.Get("acme", "back"), len(repairs))
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	var table summaries.Table
	rig.Fails(t, table.Add(&stream.Record{Value: []byte(`{"version":9,"steps":"many"}`)}), codec.ErrNewer, "version 9")
	rig.Fails(t, table.Add(&stream.Record{Value: []byte(`{"version":1,"steps":"many"}`)}), codec.ErrDamaged)
	rig.Fails(t, table.Add(&stream.Record{Value: []byte(`{}`)}), codec.ErrDamaged)
}

// memoryLog is one partition of each topic. It counts the records read from each.
type memoryLog struct {
	records map[string][]stream.Record
	read    map[string]int
}

func (l *memoryLog) Bounds(_ context.Context, topic string, _ int) (start, end int64, err error) {
	return 0, int64(len(l.records[topic])), nil
}

func (l *memoryLog) Read(_ context.Context, topic string, _ int, from, to int64, fn func(*stream.Record) error) error {
	for offset := from; offset < to; offset++ {
		l.read[topic]++
		if err := fn(&l.records[topic][offset]); err != nil {
			return err
		}
	}
	return nil
}

func (l *memoryLog) Append(_ context.Context, topic string, _ int, records []stream.Record) (int64, error) {
	first := int64(len(l.records[topic]))
	for i, r := range records {
		l.records[topic] = append(l.records[topic], stream.Record{Offset: first + int64(i), Value: slices.Clone(r.Value)})
	}
	return first, nil
}

func (l *memoryLog) Trim(context.Context, string, int, int64) error { return nil }

// indexed is a changelog with its index. Each session's value is its key id.
type indexed struct {
	t         *testing.T
	log       *memoryLog
	partition *state.Partition
	writer    summaries.IndexWriter
}

func newIndexed(t *testing.T) *indexed {
	store, err := state.Open(state.Options{Dir: "state", Owner: "test", FS: vfs.NewMem(), Log: hclog.NewNullLogger()})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, store.Close()) })
	x := &indexed{t: t, log: &memoryLog{records: map[string][]stream.Record{}, read: map[string]int{}}}
	x.partition = store.Partition('s', state.Changelog{Log: x.log, Topic: "changelog"})
	x.partition.Limits.PartBytes = 2000
	_, err = x.partition.Restore(t.Context(), 1<<30)
	rig.Must(t, err)
	return x
}

// checkpoint writes sessions from to to under a key id, and all of their listings but the last few.
func (x *indexed) checkpoint(from, to int, keyID string, lost int) {
	for n := from; n < to; n++ {
		x.partition.Put(session.Key(nil, "acme", fmt.Sprint("s", n)), []byte(keyID))
	}
	c, err := x.partition.Begin([]byte(keyID), 1, func(_, _ []byte) bool { return false })
	rig.Must(x.t, err)
	rig.Must(x.t, c.Write(x.t.Context(), x.writer.Add))
	x.partition.Finish(c, 0)
	listings := x.writer.Take(c.From, c.To)
	_, err = x.log.Append(x.t.Context(), "index", 0, listings[:len(listings)-lost])
	rig.Must(x.t, err)
}

func (x *indexed) lookUp(effort int, picks func(summaries.Entry) bool) (keyIDs map[string]string, found summaries.Found) {
	keyIDs = map[string]string{}
	clear(x.log.read)
	lookup := summaries.Lookup{Changelog: x.partition.Changelog, IndexTopic: "index", Picks: picks, Effort: effort}
	found, err := lookup.Read(x.t.Context(), func(key, value []byte) {
		_, id := session.SplitKey(string(key))
		keyIDs[id] = string(value)
	})
	rig.Must(x.t, err)
	return keyIDs, found
}

func withID(id string) func(summaries.Entry) bool {
	return func(e summaries.Entry) bool { return e.ID == summaries.HashID(id) }
}

func withKey(keyID string) func(summaries.Entry) bool {
	return func(e summaries.Entry) bool { return e.KeyID == summaries.HashName(keyID) }
}

func TestALookupReadsOnlyThePartsThatItNeeds(t *testing.T) {
	x := newIndexed(t)
	x.checkpoint(0, 20_000, "first", 0)
	x.checkpoint(5000, 15_000, "second", 0)
	if parts := len(x.log.records["changelog"]); parts < 200 {
		t.Fatalf("only %d parts", parts)
	}
	for id, want := range map[string]string{"s7": "first", "s6000": "second", "none": ""} {
		keyIDs, found := x.lookUp(0, withID(id))
		if keyIDs[id] != want || string(found.Position) != "second" || x.log.read["changelog"] > 2 {
			t.Errorf("%s is %q at %q, after %d parts", id, keyIDs[id], found.Position, x.log.read["changelog"])
		}
	}
}

func TestACheckpointThatIsPartlyListedIsReadWhole(t *testing.T) {
	x := newIndexed(t)
	x.checkpoint(0, 2000, "first", 0)
	x.checkpoint(0, 1000, "second", 2)
	x.checkpoint(1500, 1600, "third", 0)
	for id, want := range map[string]string{"s0": "second", "s999": "second", "s1000": "first", "s1500": "third"} {
		keyIDs, _ := x.lookUp(0, withID(id))
		rig.Equal(t, keyIDs[id], want)
	}
}

func TestALookupByKeyFollowsASessionToItsNextKey(t *testing.T) {
	x := newIndexed(t)
	x.checkpoint(0, 10, "old", 0)
	x.checkpoint(1000, 5000, "other", 0)
	x.checkpoint(0, 1, "new", 0)
	x.checkpoint(5000, 9000, "other", 0)
	keyIDs, found := x.lookUp(100, withKey("old"))
	if keyIDs["s0"] != "new" || keyIDs["s1"] != "old" || found.Truncated {
		t.Errorf("s0 is %q and s1 is %q; truncated is %t", keyIDs["s0"], keyIDs["s1"], found.Truncated)
	}
	keyIDs, found = x.lookUp(100, withKey("other"))
	if keyIDs["s8999"] != "other" || len(keyIDs) > 500 || !found.Truncated {
		t.Errorf("%d sessions were read; truncated is %t", len(keyIDs), found.Truncated)
	}
}

func TestALookupReadsAValueThatSpansParts(t *testing.T) {
	x := newIndexed(t)
	large := strings.Repeat("large", 2000)
	x.checkpoint(0, 50, "small", 0)
	x.checkpoint(20, 22, large, 0)
	x.checkpoint(100, 2000, "later", 0)
	x.checkpoint(30, 31, large, 0)
	for id, want := range map[string]string{"s19": "small", "s20": large, "s21": large, "s30": large} {
		keyIDs, _ := x.lookUp(0, withID(id))
		rig.Equal(t, keyIDs[id], want)
	}
}
