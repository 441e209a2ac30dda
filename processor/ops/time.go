package ops

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// ParseTime reads a time, a date, or a span before now such as 90m or 7d.
func ParseTime(text string, now time.Time) (time.Time, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(number, 10, 16); err == nil && inDays {
		return now.Add(-time.Duration(days) * 24 * time.Hour), nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	at, err := events.ParseTime(text)
	if err != nil {
		return at, fmt.Errorf("%w, nor a span such as 90m or 7d", err)
	}
	return at, nil
}

// ParseTimeIn is ParseTime that reads a date, or a time with no offset, in a zone. A date is the start
// of the hour in which that day begins, so that no hour's spend is in two statements that meet there.
func ParseTimeIn(text string, now time.Time, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	if noon, err := time.ParseInLocation(time.DateOnly+" 15", text+" 12", zone); err == nil {
		start, _ := ByDay.Period(noon, zone)
		return start.Truncate(time.Hour).UTC(), nil
	}
	for _, layout := range []string{time.DateTime, "2006-01-02 15:04"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), "T", " ", 1), zone); err == nil {
			return at.UTC(), nil
		}
	}
	return ParseTime(text, now)
}
