package escrow

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

// awkwardZones change their clocks at midnight, by half an hour or by two, backwards in summer, or by a whole day.
var awkwardZones = []string{
	"UTC", "Europe/Berlin", "America/New_York", "America/Havana", "America/Santiago", "America/Sao_Paulo", "America/Asuncion",
	"America/St_Johns", "America/Nuuk", "Atlantic/Azores", "Asia/Beirut", "Asia/Tehran", "Asia/Kolkata", "Asia/Kathmandu",
	"Africa/Cairo", "Africa/Casablanca", "Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Apia", "Pacific/Chatham",
	"Pacific/Kiritimati", "Etc/GMT+12",
}

// label names the day, the week or the month that a zone's clocks show. Later ones sort later.
func label(every Reset, t time.Time, zone *time.Location) string {
	local := t.In(zone)
	switch every {
	case Weekly:
		year, week := local.ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	case Monthly:
		return local.Format("2006-01")
	}
	return local.Format(time.DateOnly)
}

// checkWindow holds the window around a moment to nothing but what the zone's clocks show.
func checkWindow(t rapid.TB, every Reset, zone *time.Location, at time.Time) {
	reset := every.In(zone.String())
	start, end := reset.Window(at)
	fail := func(what string) {
		t.Fatalf("%s at %s is %s to %s: %s", reset, at.In(zone), start.In(zone), end.In(zone), what)
	}
	if at.Before(start) || !at.Before(end) {
		fail("it does not hold the moment")
	}
	for _, edge := range []time.Time{start, end} {
		if label(every, edge.Add(-time.Second), zone) >= label(every, edge, zone) {
			fail("an edge is not where the calendar turns")
		}
		if next, _ := reset.Window(edge); !next.Equal(edge) {
			fail("an edge begins no window")
		}
		if _, last := reset.Window(edge.Add(-time.Nanosecond)); !last.Equal(edge) {
			fail("an edge ends no window")
		}
	}
	own := label(every, start, zone)
	if label(every, at, zone) > own || label(every, end.Add(-time.Second), zone) != own {
		fail("it spans more than one")
	}
}

func TestWindowsFollowEachChangeOfClock(t *testing.T) {
	t.Parallel()
	changes := 0
	for _, name := range awkwardZones {
		zone, err := LoadZone(name)
		if err != nil {
			t.Fatal(err)
		}
		for at := time.Date(2006, 1, 1, 0, 0, 0, 0, zone); at.Year() < 2036; changes++ {
			if _, at = at.ZoneBounds(); at.IsZero() {
				break
			}
			for _, by := range []time.Duration{-61 * time.Minute, -time.Second, 0, 30 * time.Minute, time.Hour, 24 * time.Hour} {
				for _, every := range []Reset{Daily, Weekly, Monthly} {
					checkWindow(t, every, zone, at.Add(by))
				}
			}
		}
	}
	if changes < 500 {
		t.Errorf("only %d changes of clock were tried", changes)
	}
}

func TestWindowsFollowMonthEnds(t *testing.T) {
	t.Parallel()
	seeded.Check(t, func(t *rapid.T) {
		zone, _ := LoadZone(rapid.SampledFrom(awkwardZones).Draw(t, "zone"))
		first := time.Date(rapid.IntRange(2020, 2104).Draw(t, "year"), time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, zone)
		at := first.Add(time.Duration(rapid.Int64Range(-3*86400, 3*86400).Draw(t, "seconds")) * time.Second)
		checkWindow(t, rapid.SampledFrom([]Reset{Daily, Weekly, Monthly}).Draw(t, "every"), zone, at)
	})
}

func TestOnlyNamesThatMeanTheSameEverywhereAreZones(t *testing.T) {
	for _, name := range []string{"Local", "localtime", "posixrules", "Berlin", "Europe", "Europe//Berlin", "../UTC", "/etc/localtime", "+02:00"} {
		if _, err := LoadZone(name); err == nil {
			t.Errorf("%q is taken for a zone", name)
		}
	}
}
