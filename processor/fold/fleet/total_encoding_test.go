package fleet

import (
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestATotalIsReadAsItWasWritten(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		figure := rapid.Int64Range(0, 1<<47)
		size := func(n, _ int64) int64 { return n & (1<<63 - 1) }
		want := &Total{
			Version: formatVersion,
			Subject: rapid.Make[Subject]().Draw(t, "subject"),
			Source:  rapid.IntRange(0, 10_000).Draw(t, "source"),
			Round:   figure.Draw(t, "round"),
			Counts:  rapid.Make[Counts]().Draw(t, "counts").with(Counts{}, size),
			Clock:   figure.Draw(t, "clock"),
			Next:    figure.Draw(t, "next"),
		}
		want.Account = want.Account.Key() // a total is never of a team or a glob
		for _, name := range rapid.SliceOfN(rapid.String(), 0, maxExamples).Draw(t, "sessions") {
			want.Sessions = append(want.Sessions, events.AlertSession{Tenant: "t", ID: name, Tool: name + "!", Cost: events.Money(figure.Draw(t, "cost"))})
		}
		data := want.Encode()
		if got, err := DecodeTotal(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
		for length := range len(data) {
			if _, err := DecodeTotal(data[:length]); !errors.Is(err, codec.ErrDamaged) {
				t.Fatalf("its first %d bytes gave %v", length, err)
			}
		}
	})
}

func TestOnlyATotalOfALaterReleaseIsCalledNewer(t *testing.T) {
	notText := Total{Subject: Subject{Kind: Spend, Account: events.Account{Tenant: "\xc3"}}}
	for data, want := range map[string]error{
		"\xff\x09":               codec.ErrNewer,
		`{"version":9}`:          codec.ErrNewer,
		"\nstray text":           codec.ErrDamaged,
		string(notText.Encode()): codec.ErrDamaged,
	} {
		if _, err := DecodeTotal([]byte(data)); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", data, err, want)
		}
	}
}
