package intake

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestForwardedRecordsAreFoldedOnceWithTheirOwnTime(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		const homes = 4
		home, cursor := Router{Partition: stream.Home("s", homes), Homes: homes}, Cursor{}
		var sent []stream.Record
		offsets := map[int]int64{}
		for range rapid.IntRange(1, 30).Draw(t, "records") {
			source := Router{Partition: (home.Partition + rapid.IntRange(1, homes-1).Draw(t, "source")) % homes, Homes: homes}
			offsets[source.Partition] += rapid.Int64Range(1, 1<<40).Draw(t, "gap")
			original := stream.Record{Offset: offsets[source.Partition], Time: rapid.Int64Range(1, 1e13).Draw(t, "time"), Value: []byte(`{"type":"turn","session_id":"s"}`)}
			if route, err := source.Read(&Cursor{}, &original); route != Forward {
				t.Fatalf("the source said %v, %v", route, err)
			}
			sent = append(sent, source.Forwarded(&original))
			if route, err := home.Read(&cursor, &sent[len(sent)-1]); route != Fold || home.Event.Time.UnixMilli() != original.Time {
				t.Fatalf("the home said %v at %s, %v", route, home.Event.Time, err)
			}
			var stored Cursor
			writer := codec.Writer(nil)
			cursor.Walk(writer)
			if stored.Walk(codec.Reader(writer.Written())); !reflect.DeepEqual(stored, cursor) {
				t.Fatalf("%+v was stored as %+v", cursor, stored)
			}
			if route, err := home.Read(&stored, new(rapid.SampledFrom(sent).Draw(t, "copy"))); route != Drop || err != nil {
				t.Fatalf("a copy got %v, %v", route, err)
			}
		}
	})
}

func TestMarkersApplyEachEntryOnceAndInOrder(t *testing.T) {
	r, ctx := rig.New(t), t.Context()
	log := admin.New(r.Cluster, r.Topics, hclog.NewNullLogger())
	rig.Must(t, log.Install(ctx, policy.Default(), "", ""))
	for n := range 5 {
		rig.Must(t, log.Submit(ctx, admin.Entry{Kind: admin.Accept, Why: fmt.Sprint(n)}))
	}
	// Neither a redelivery nor a second install is an entry.
	r.Each(r.Topics.Admin, 0, func(record *stream.Record) {
		rig.Must(t, r.Cluster.Publish(ctx, r.Topics.Admin, 0, []stream.Record{{Value: record.Value}}))
	})
	rig.Must(t, log.Sync(ctx))
	entries := log.Entries()
	if len(entries) != 6 {
		t.Fatalf("%d entries", len(entries))
	}
	seeded.Check(t, func(t *rapid.T) {
		cursor, applied, furthest := Cursor{Applied: 1}, entries[:1:1], 0
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 8).Draw(t, "markers") {
			marker := entries[i].Marker()
			forged := stream.Record{Headers: slices.Clone(marker.Headers)}
			forged.Headers[0].Value = marker.Headers[0].Value[:rapid.IntRange(1, len(marker.Headers[0].Value)-1).Draw(t, "cut")]
			if _, _, err := cursor.Advance(ctx, log, &forged); !errors.Is(err, ErrBadMarker) {
				t.Fatalf("%s: %v", forged.Headers[0].Value, err)
			}
			due, _, err := cursor.Advance(ctx, log, &marker)
			if applied, furthest = append(applied, due...), max(furthest, i); err != nil || !slices.Equal(applied, entries[:furthest+1]) {
				t.Fatalf("%d applied after a marker to %d (%v)", len(applied), furthest, err)
			}
		}
	})
}
