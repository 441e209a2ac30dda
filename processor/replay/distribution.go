package replay

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/doomstop/doomstop/events"
)

// distribution counts values rounded up to three digits, so its size is bounded.
type distribution struct {
	count, most int64
	buckets     map[int64]int64
}

func (d *distribution) add(n int64) {
	if d.buckets == nil {
		d.buckets = map[int64]int64{}
	}
	d.count++
	d.most = max(d.most, n)
	d.buckets[roundUp(n, 1000)]++
}

// roundUp rounds n up to as many digits as the numbers under below have.
func roundUp(n, below int64) int64 {
	unit := int64(1)
	for n/unit >= below {
		unit *= 10
	}
	return events.Sum(n, (unit-n%unit)%unit)
}

func (d *distribution) cap() int64 {
	return roundUp(int64(min(math.Ceil(float64(d.most)*headroom), 1<<60)), 100)
}

func (d *distribution) quantile(q float64) int64 {
	var seen int64
	for _, value := range slices.Sorted(maps.Keys(d.buckets)) {
		seen += d.buckets[value]
		if float64(seen) >= q*float64(d.count) {
			return min(value, d.most)
		}
	}
	return d.most
}

func (d *distribution) describe(format func(int64) string) string {
	return fmt.Sprintf("median %s, 99th percentile %s, largest %s", format(d.quantile(0.5)), format(d.quantile(0.99)), format(d.most))
}
