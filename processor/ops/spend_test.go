package ops

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/test/seeded"
)

func november(day, hour, minute int) time.Time {
	return time.Date(2026, 11, day, hour, minute, 0, 0, time.UTC)
}

// putDay adds a record with the same spend in each of some hours.
func (b *spendBook) putDay(t testing.TB, keyID, model string, day int, seq, nano int64, hours ...int) {
	spend := fleet.DaySpend{Version: 2, Account: events.Account{Tenant: "acme", KeyID: keyID}, Model: model, Day: november(day, 0, 0), Seq: seq}
	for _, hour := range hours {
		spend.Hours = append(spend.Hours, fleet.HourSpend{Hour: hour, Amounts: fleet.Amounts{Spent: nano}})
	}
	if err := b.Add(&stream.Record{Key: spend.Key(), Value: spend.Encode()}); err != nil {
		t.Fatal(err)
	}
}

func (b *spendBook) query(q SpendQuery) []SpendRow {
	st := newStatement(q)
	st.addBook(b)
	return st.rows()
}

func TestStatementsThatMeetAtADateShareNoHourAndAgreeWithTheirRows(t *testing.T) {
	var book spendBook
	var allDay []int
	for hour := range 24 {
		allDay = append(allDay, hour)
	}
	for day := -40; day < 40; day++ { // over the ends of summer time, and three months
		book.putDay(t, "a", "m", day, 1, 1, allDay...)
	}
	zones := []string{"UTC", "Europe/Berlin", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns", "Pacific/Kiritimati"}
	for _, name := range zones {
		zone, err := escrow.LoadZone(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, period := range []Dimension{ByDay, ByWeek, ByMonth} {
			rows := book.query(SpendQuery{By: []Dimension{period}, Zone: zone})
			for i := 1; i < len(rows)-1; i++ {
				start, end := rows[i].Start, rows[i+1].Start
				since, _ := ParseTimeIn(start.Format(time.DateOnly), time.Time{}, zone)
				until, _ := ParseTimeIn(end.Format(time.DateOnly), time.Time{}, zone)
				alone := book.query(SpendQuery{By: []Dimension{period}, Zone: zone, Since: since, Until: until})
				if len(alone) != 1 || alone[0].Spent != rows[i].Spent || math.Abs(float64(rows[i].Spent)-end.Sub(start).Hours()) >= 1 {
					t.Fatalf("the %s of %s has %d hours in a list, and alone %+v", period, start, rows[i].Spent, alone)
				}
				if start.Hour() != 0 || period == ByWeek && start.Weekday() != time.Monday || period == ByMonth && start.Day() != 1 {
					t.Fatalf("a %s begins at %s", period, start)
				}
			}
		}
	}
}

func TestSpendIsGroupedFilteredAndCutByTheHour(t *testing.T) {
	var book spendBook
	book.putDay(t, "a", "m1", 11, 2, 1e9, 9, 23)
	book.putDay(t, "a", "m1", 11, 1, 5e9, 9) // a former owner's late write
	book.putDay(t, "a", "m2", 12, 1, 2e9, 0, 1)
	book.putDay(t, "b", "m1", 12, 1, 10e9, 1)
	for want, q := range map[string]SpendQuery{
		"16;":                     {},
		"a 6;b 10;":               {By: []Dimension{ByKey}},
		"m1 11T00 2;m1 12T00 10;": {Model: "m1", By: []Dimension{ByModel, ByDay}},
		"11T23 1;12T00 2;":        {Since: november(11, 23, 59), Until: november(12, 1, 0), By: []Dimension{ByHour}},
		"a 11T00 2;a 12T00 4;":    {KeyID: "a", By: []Dimension{ByDay, ByKey}},
		"(other keys) 6;b 10;":    {By: []Dimension{ByKey}, MostKeys: 1},
		"":                        {Tenant: "zeta"},
	} {
		var got strings.Builder
		for _, row := range book.query(q) {
			for _, name := range []*string{row.KeyID, row.Model} {
				if name != nil {
					got.WriteString(*name + " ")
				}
			}
			if !row.Start.IsZero() {
				got.WriteString(row.Start.Format("02T15 "))
			}
			got.WriteString(row.Spent.String() + ";")
		}
		if got.String() != want {
			t.Errorf("%+v: got %q, want %q", q, &got, want)
		}
	}
}

func TestAWideSumIsExactWheneverItFits(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var sum wideSum
		exact := new(big.Int)
		terms := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MaxInt64, -math.MaxInt64}))
		for _, n := range rapid.SliceOf(terms).Draw(t, "terms") {
			sum.add(n)
			exact.Add(exact, big.NewInt(n))
		}
		if exact.CmpAbs(big.NewInt(math.MaxInt64)) > 0 {
			exact.SetInt64(int64(exact.Sign()) * math.MaxInt64)
		}
		if int64(sum.amount()) != exact.Int64() {
			t.Fatalf("got %d, want %s", sum.amount(), exact)
		}
	})
}

func TestAnAmountReadsBackAsItWasWritten(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		want := Amount(rapid.Int64Range(-math.MaxInt64, math.MaxInt64).Draw(t, "amount"))
		var got Amount
		if err := got.UnmarshalText([]byte(want.String())); err != nil || got != want {
			t.Fatalf("%s became %s (%v)", want, got, err)
		}
	})
	for _, text := range []string{"", "-", "--1", "+-1", "1,20", "ten"} {
		if new(Amount).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was read", text)
		}
	}
}

// BenchmarkSpend asks for a month's chart of 1,000 keys that each use three models for twelve hours a day.
func BenchmarkSpend(b *testing.B) {
	var book spendBook
	for n := range 1000 * 3 * 30 {
		book.putDay(b, fmt.Sprint("k", n/90), fmt.Sprint("m", n%3), 1+n/3%30, 1, 1e9, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19)
	}
	for b.Loop() {
		book.query(SpendQuery{By: []Dimension{ByDay, ByModel}})
	}
}
