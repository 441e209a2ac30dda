package console

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// colours is how many series have a colour of their own. The rest share one more.
const colours = 5

// A chart is stacked bars over time. Its geometry is in percent, so that it fits any width
// and its text keeps its size.
type chart struct {
	Name     string
	Total    string
	Empty    bool
	Top, Mid string // the scale
	Ticks    []string
	Bars     []bar
	Legend   []legendEntry
}

type bar struct {
	X, Y, Width, Height float64
	Colour              int
	Title               string
}

type legendEntry struct {
	Name   string
	Colour int
}

// A measure is what a chart counts.
type measure struct {
	name   string
	value  func(figures) int64
	format func(int64) string
}

func spendMeasure() measure {
	return measure{
		name:   "Spend",
		value:  func(f figures) int64 { return int64(f.Spent) },
		format: func(n int64) string { return events.Money(n).USD() },
	}
}

func catchMeasure() measure {
	return measure{name: "Blocks and stops", value: figures.Catches, format: words.Count[int64]}
}

func (b *breakdown) chart(m measure) chart {
	// A series keeps its colour in every chart of the breakdown.
	stacks := make([][colours + 1]int64, b.period.steps)
	var names [colours + 1]string
	var sum int64
	for _, s := range b.Series {
		for step, f := range s.steps {
			if n := m.value(f); n > 0 { // an adjustment can make a step negative
				stacks[step][s.Colour] = events.Sum(stacks[step][s.Colour], n)
				names[s.Colour] = s.Name
			}
		}
		sum = events.Sum(sum, max(0, m.value(s.figures)))
	}
	if names[colours] != "" {
		names[colours] = "others"
	}
	var peak float64
	for _, stack := range stacks {
		var height float64
		for _, n := range stack {
			height += float64(n)
		}
		peak = max(peak, height)
	}
	top := roundUp(peak)
	c := chart{Name: m.name, Total: m.format(sum), Empty: peak == 0, Top: m.format(top), Mid: m.format(top / 2), Ticks: b.period.ticks()}
	for colour, name := range names {
		if name != "" {
			c.Legend = append(c.Legend, legendEntry{Name: name, Colour: colour})
		}
	}
	slot := 100 / float64(b.period.steps)
	for step, stack := range stacks {
		y := 100.0
		for colour, n := range stack {
			if n == 0 {
				continue
			}
			height := 100 * float64(n) / float64(top)
			y -= height
			c.Bars = append(c.Bars, bar{
				X:      rounded(slot * (float64(step) + 0.14)),
				Y:      rounded(y),
				Width:  rounded(slot * 0.72),
				Height: rounded(height),
				Colour: colour,
				Title:  fmt.Sprintf("%s, %s: %s", b.period.label(step), names[colour], m.format(n)),
			})
		}
	}
	return c
}

// roundUp returns a round, even number that is at least peak.
func roundUp(peak float64) int64 {
	peak = min(max(peak, 2), math.MaxInt64/4)
	unit := math.Pow(10, math.Floor(math.Log10(peak)))
	for _, times := range []float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8} {
		if top := int64(math.Round(times * unit)); float64(top) >= peak && top%2 == 0 {
			return top
		}
	}
	return int64(10 * unit)
}

func rounded(percent float64) float64 { return math.Round(percent*100) / 100 }

// A period is a number of equal steps, of which the last holds the present.
type period struct {
	start time.Time
	step  time.Duration
	steps int
}

const day = 24 * time.Hour

// lastPeriod reads a range such as 7d. Anything else is the last 24 hours.
func lastPeriod(name string, now time.Time) period {
	p := period{step: time.Hour, steps: 24}
	for _, days := range []int{7, 30, 90} {
		if name == strconv.Itoa(days)+"d" {
			p = period{step: day, steps: days}
		}
	}
	p.start = now.UTC().Truncate(p.step).Add(-time.Duration(p.steps-1) * p.step)
	return p
}

func (p period) label(step int) string {
	at := p.start.Add(time.Duration(step) * p.step)
	if p.step == day {
		return at.Format("2 Jan")
	}
	return at.Format("15:04")
}

func (p period) ticks() []string {
	return []string{p.label(0), p.label(p.steps / 2), p.label(p.steps-1) + " UTC"}
}
