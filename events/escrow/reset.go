package escrow

import (
	"fmt"
	"sort"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines and images that have no zones of their own
)

// Reset says when a budget starts again: how often and, unless that is UTC, in which time zone.
type Reset string

const (
	Daily   Reset = "daily"
	Weekly  Reset = "weekly"
	Monthly Reset = "monthly"
	Never   Reset = "never"
)

// Resets lists every Reset of UTC, shortest first.
func Resets() []Reset { return []Reset{Daily, Weekly, Monthly, Never} }

// In returns the reset in a zone that LoadZone knows.
func (r Reset) In(zone string) Reset {
	if zone == "" || zone == "UTC" || r == Never {
		return r.Every()
	}
	return r.Every() + Reset(" "+zone)
}

// Every returns the reset without its zone.
func (r Reset) Every() Reset {
	every, _, _ := strings.Cut(string(r), " ")
	return Reset(every)
}

// Zone returns the name of the reset's zone, or "" for UTC.
func (r Reset) Zone() string {
	_, zone, _ := strings.Cut(string(r), " ")
	return zone
}

// Location returns the reset's zone.
func (r Reset) Location() *time.Location {
	zone, err := LoadZone(r.Zone())
	if err != nil {
		return time.UTC // every name is checked on its way in
	}
	return zone
}

// Window returns the calendar window that holds t, in UTC. For Never, both ends are zero.
func (r Reset) Window(t time.Time) (start, end time.Time) {
	zone := r.Location()
	first := dateOf(t, zone)
	var months, days int
	switch r.Every() {
	case Daily:
		days = 1
	case Weekly:
		first = first.AddDate(0, 0, -(int(first.Weekday())+6)%7)
		days = 7
	case Monthly:
		first = first.AddDate(0, 0, 1-first.Day())
		months = 1
	default:
		return time.Time{}, time.Time{}
	}
	next := first.AddDate(0, months, days)
	start, end = beginning(first, zone), beginning(next, zone)
	if !t.Before(end) { // the clocks have gone back over midnight, which does not bring a window back
		return end, beginning(next.AddDate(0, months, days), zone)
	}
	return start, end
}

// dateOf returns the date that a zone's clocks show, as a midnight of UTC.
func dateOf(t time.Time, zone *time.Location) time.Time {
	year, month, day := t.In(zone).Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// beginning returns the first moment at which a zone's clocks show a date, or a later one. Where they
// change at midnight, 00:00 may come twice or not at all.
func beginning(date time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return date
	}
	const day = 24 * time.Hour
	earliest := date.Add(-day)
	_, offsetBefore := earliest.In(zone).Zone()
	midnight := date.Add(-time.Duration(offsetBefore) * time.Second)
	if _, offset := midnight.In(zone).Zone(); offset == offsetBefore {
		return midnight
	}
	after := func(seconds int) time.Time { return earliest.Add(time.Duration(seconds) * time.Second) }
	return after(sort.Search(int(2*day/time.Second), func(seconds int) bool { return !dateOf(after(seconds), zone).Before(date) }))
}

// zones holds those that have been loaded, since that takes far longer than finding a window.
var zones sync.Map

// LoadZone returns the time zone of an IANA name. "" is UTC.
func LoadZone(name string) (*time.Location, error) {
	if name == "" || name == "UTC" {
		return time.UTC, nil
	}
	if zone, found := zones.Load(name); found {
		return zone.(*time.Location), nil
	}
	// Local, and the lower-case files among a machine's zones, mean something else on each machine.
	portable := name != "Local" && 'A' <= name[0] && name[0] <= 'Z' && !strings.Contains(name, "//") && !strings.Contains(name, ".")
	zone, err := time.LoadLocation(name)
	if err != nil || !portable {
		return nil, fmt.Errorf("%.64q is not a time zone; give its IANA name, such as Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
