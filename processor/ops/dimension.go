package ops

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events/escrow"
)

// Dimension is something that spend can be grouped by.
type Dimension string

const (
	ByTenant  Dimension = "tenant"
	ByKey     Dimension = "key"
	ByModel   Dimension = "model"
	BySession Dimension = "session"
	ByHour    Dimension = "hour"
	ByDay     Dimension = "day"
	ByWeek    Dimension = "week"
	ByMonth   Dimension = "month"
)

// DimensionChoices says what ParseDimensions takes.
const DimensionChoices = "tenant, key, model, session, and one of hour, day, week and month"

// ParseDimensions reads a list such as "tenant,key". An empty one groups nothing.
func ParseDimensions(list string) ([]Dimension, error) {
	var by []Dimension
	for _, name := range strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " "))) {
		d := Dimension(strings.TrimSuffix(name, "_id"))
		if slices.Contains(by, d) {
			continue
		}
		if !d.IsPeriod() && !slices.Contains([]Dimension{ByTenant, ByKey, ByModel, BySession}, d) {
			return nil, refuse(ErrInvalid, "spend cannot be grouped by %.40q; choose from %s", name, DimensionChoices)
		}
		if other := PeriodOf(by); d.IsPeriod() && other != "" {
			return nil, refuse(ErrInvalid, "group by %s or by %s, not both", other, d)
		}
		by = append(by, d)
	}
	// Two tenants may have sessions of one id.
	if i := slices.Index(by, BySession); i >= 0 && !slices.Contains(by, ByTenant) {
		by = slices.Insert(by, i, ByTenant)
	}
	return by, nil
}

// IsPeriod reports whether the dimension is a length of time.
func (d Dimension) IsPeriod() bool { return d == ByHour || d.reset() != "" }

// PeriodOf returns the dimension of a list that is a length of time, or "".
func PeriodOf(by []Dimension) Dimension {
	if i := slices.IndexFunc(by, Dimension.IsPeriod); i >= 0 {
		return by[i]
	}
	return ""
}

func (d Dimension) reset() escrow.Reset {
	switch d {
	case ByDay:
		return escrow.Daily
	case ByWeek:
		return escrow.Weekly
	case ByMonth:
		return escrow.Monthly
	}
	return ""
}

// Period returns the hour, day, week or month in which the spend of a moment is listed. Spend is kept
// by the UTC hour, so where a day begins within an hour, it has all of that hour.
func (d Dimension) Period(at time.Time, zone *time.Location) (start, end time.Time) {
	start = at.Truncate(time.Hour)
	end = start.Add(time.Hour)
	if d != ByHour {
		start, end = d.reset().In(zone.String()).Window(end.Add(-time.Second))
	}
	return start.In(zone), end.In(zone)
}

// Field is the dimension's name in JSON and CSV.
func (d Dimension) Field() string {
	if d == ByKey || d == BySession {
		return string(d) + "_id"
	}
	return string(d)
}
