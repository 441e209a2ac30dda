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
