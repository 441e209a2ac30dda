package session

import (
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// run is a program that numbers its events from 1 each time it starts.
func run(length int) (all []events.Event) {
	for i := range length {
		all = append(all, events.Event{Type: events.ToolCall, SessionID: "s", ID: strconv.Itoa(i), Await: true, Step: events.StepNumber(i), Tool: "t", Arguments: []byte("1")})
	}
	return all
}

func TestCommandIDsNeverRepeat(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		var s State
		ids := map[string]bool{}
		clock := int64(1)
		for range 4 {
			clock += rapid.SampledFrom([]int64{0, 8, 90}).Draw(t, "days") * dayMillis
			for _, e := range run(rapid.SampledFrom([]int{7, 70, 200, keepCauses + 50}).Draw(t, "length")) {
				out := new(Folder).Fold(p, &s, &e, clock)
				if id := out.Commands[0].ID; ids[id] != out.Repeat {
					t.Fatalf("event %s got id %s; it is a repeat: %t", e.ID, id, out.Repeat)
				}
				ids[out.Commands[0].ID] = true
			}
		}
	})
}

func TestAFirstLifeHasTheIDsOfVersion1(t *testing.T) {
	for _, clock := range []int64{0, 1_790_000_000_000} {
		var s State
		e := run(1)[0]
		want := events.DeriveID("", "s", "0", "0", "allow", "call", "false", "")
		if got := new(Folder).Fold(policy.Default(), &s, &e, clock).Commands[0].ID; got != want {
			t.Errorf("at %d the id is %s, want %s", clock, got, want)
		}
	}
}

func TestWhenExpiredStateIsCutChangesNothing(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		var kept, cut State
		clock := int64(1)
		for range 5 {
			clock += rapid.SampledFrom([]int64{1, 8, 96, 97, 200}).Draw(t, "days") * dayMillis
			data := Shrink(cut.Encode(nil), clock)
			if kept.Expired(clock) && len(data) > mostExpiredBytes {
				t.Fatalf("an expired session has %d bytes", len(data))
			}
			if StoredExpired(data, clock) {
				data = nil
			}
			if err := cut.Decode(data); err != nil {
				t.Fatal(err)
			}
			e := run(1)[0]
			e.Await = rapid.Bool().Draw(t, "await")
			want := slices.Clone(new(Folder).Fold(p, &kept, &e, clock).Commands)
			if got := new(Folder).Fold(p, &cut, &e, clock).Commands; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}
