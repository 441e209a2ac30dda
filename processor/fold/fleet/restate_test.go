package fleet

import (
	"maps"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/test/seeded"
)

// What is restated equals what was published, but for old days, and those are owned up to exactly.
func TestTheStateRestatesAllThatWasPublished(t *testing.T) {
	const text = noSpikes + `budgets: [{key_id: "*", limit_usd: 5}, {key_id: "*", shared: true, limit_usd: 9, limit_reset: monthly}, {model: m, limit_usd: 7}]`
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-11-12 09:00:00", text)
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			e := events.Event{KeyID: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), Model: rapid.SampledFrom([]string{"m", "n"}).Draw(t, "model")}
			b.now = b.now.Add(time.Duration(rapid.IntRange(0, 20*24).Draw(t, "hours")) * time.Hour)
			b.count(1, e, session.Output{Spend: events.Money(rapid.IntRange(1, 4).Draw(t, "dollars")) * events.Dollar})
		}
		latest := map[string]string{} // the id of each account's command, and of each firing incident's announcement
		for _, r := range b.records {
			switch {
			case r.Command != nil:
				latest[string(StopsKey(r.Command))] = r.ID()
			case r.Alert.Status == events.Firing:
				latest[r.Alert.Incident] = r.ID()
			default:
				delete(latest, r.Alert.Incident)
			}
		}

		restated := map[string]string{}
		unrestated := maps.Clone(b.days)
		balances := 0
		forgotten := b.fold.Forgotten()
		for key, value := range b.stored {
			r := must(b.fold.Restate([]byte(key)))
			must(0, forgotten.Count([]byte(key), value))
			for _, c := range r.Commands {
				restated[string(StopsKey(c))] = c.ID
			}
			for _, alert := range r.Alerts {
				restated[alert.Incident] = alert.ID
			}
			for _, balance := range r.Balances {
				if balances++; b.balances.Of(balance.Account).Seq != balance.Seq {
					t.Fatalf("%+v was never published", balance)
				}
			}
			for _, day := range r.Spend {
				if published := unrestated[string(day.Key())]; !reflect.DeepEqual(day, published) {
					t.Fatalf("got %+v, and %+v was published", day, published)
				}
				delete(unrestated, string(day.Key()))
			}
		}
		for range b.balances.All(everyAccount) {
			balances--
		}
		if !maps.Equal(restated, latest) || balances != 0 {
			t.Fatalf("got %v, want %v; and %d balances too many", restated, latest, balances)
		}

		var lost DaySpend
		for _, record := range forgotten.Records() {
			lost = *record
		}
		for _, day := range unrestated {
			for _, hour := range day.Hours {
				lost.Lost -= hour.Spent
			}
			if len(day.Hours) > 0 && day.Day.After(lost.Day) {
				t.Fatalf("%s is lost, but only days up to %s are said to be", day.Day, lost.Day)
			}
		}
		if lost.Lost != 0 {
			t.Fatalf("what is said to be lost is out by %d", lost.Lost)
		}
	})
}
