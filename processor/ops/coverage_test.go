package ops

import (
	"fmt"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

func (b *spendBook) putCoverage(t testing.TB, keyID, model string, day, hour int, counts coverage.Counts) {
	spend := fleet.DaySpend{Version: 2, Account: events.Account{Tenant: "acme", KeyID: keyID}, Model: model, Day: november(day, 0, 0)}
	spend.Hours = []fleet.HourSpend{{Hour: hour, Amounts: fleet.Amounts{Coverage: counts}}}
	if err := b.Add(&stream.Record{Key: spend.Key(), Value: spend.Encode()}); err != nil {
		t.Fatal(err)
	}
}

func whole(steps int64) coverage.Counts {
	return coverage.Counts{Steps: steps, Calls: steps, Answered: steps, Metered: steps}
}

func defaultAlarm(string) coverage.Alarm { return coverage.Alarm{Steps: 20, Share: 0.2} }

func TestCoverageAddsUpDaysAndModelsAndSeesOneBadHour(t *testing.T) {
	var book spendBook
	dark := coverage.Counts{Steps: 15, Metered: 15, Unseen: 15, Unguarded: 15}
	book.putCoverage(t, "broken", "m1", 11, 23, whole(10_000))
	book.putCoverage(t, "broken", "m1", 12, 1, dark)
	book.putCoverage(t, "broken", "m2", 12, 1, dark)
	book.putCoverage(t, "sound", "m1", 11, 8, whole(1))
	book.putCoverage(t, "sound", "m2", 11, 9, whole(20))
	book.putCoverage(t, "sound", "m1", 12, 0, whole(300))
	book.putCoverage(t, "gone", "m1", 10, 9, dark)
	book.putDay(t, "only spends", "m1", 12, 1, 1e9, 0)

	found := book.coverage(CoverageQuery{Since: november(11, 9, 30), Limit: 5}, defaultAlarm)
	got := fmt.Sprint(found.Total, " keys;")
	for _, key := range found.Keys {
		got += fmt.Sprintf(" %s %s %v%% of %d with %d gaps;", key.KeyID, key.State, key.Percent(), key.Steps, len(key.Gaps))
	}
	if want := "2 keys; broken unguarded 99% of 10030 with 1 gaps; sound guarded 100% of 320 with 0 gaps;"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkCoverageOfAMillionKeys(b *testing.B) {
	var book spendBook
	for n := range 1_000_000 {
		book.putCoverage(b, fmt.Sprint("key-", n), "m", 11+n%2, 9, whole(int64(n%100+1)))
	}
	b.ReportAllocs()
	for b.Loop() {
		book.coverage(CoverageQuery{Since: november(11, 9, 0), Limit: 200}, defaultAlarm)
	}
}
