package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/words"
)

const (
	// colours is how many series have a colour of their own. The rest share one more.
	colours = 5
	// maxSteps bounds a chart that also shows the steps which have nothing.
	maxSteps = 400
)

// A chart is stacked bars over time. Its geometry is in percent, so that it fits any width
// and its text keeps its size.
type chart struct {
	Name  string
	Total string
	// Scale names the top, the middle and the bottom. It is empty if there is nothing to draw.
	Scale  []string
	Ticks  []string
	Bars   []bar
	Legend []legendEntry
	// Values are the bars in words, the latest first, for whoever has no pointer to rest on one.
	Values []stepValues
}

type bar struct {
	X, Y, Width, Height float64
	Colour              int
	Title               string
}

type legendEntry struct {
	Name   string
	Colour int
	Value  string
}

type stepValues struct {
	Name, Total string
	Parts       []legendEntry
}

// A measure is what a chart counts.
type measure struct {
	name   string
	value  func(ops.SpendRow) int64
	format func(int64) string
}

// Charts are those of the spend and of the catches.
func (b *breakdown) Charts() []chart {
	if b.Missing != "" {
		return nil
	}
	spend := measure{
		name:   "Spend",
		value:  func(row ops.SpendRow) int64 { return int64(row.Spent) },
		format: func(n int64) string { return ops.Amount(n).USD() },
	}
	catches := measure{name: "Blocks and stops", value: refusals, format: words.Count[int64]}
	columns := b.columns()
	return []chart{b.chart(spend, columns), b.chart(catches, columns)}
}

// A column is one step, with the figures of each colour. A series has one colour in every chart.
type column struct {
	start    time.Time
	total    ops.SpendRow
	byColour [colours + 1]ops.SpendRow
}

func (b *breakdown) columns() []column {
	byStart := map[int64]*[colours + 1][]ops.SpendRow{}
	for _, start := range b.starts() {
		byStart[start.Unix()] = new([colours + 1][]ops.SpendRow)
	}
	for _, s := range b.Series {
		for _, step := range s.steps {
			rows := cmp.Or(byStart[step.Start.Unix()], new([colours + 1][]ops.SpendRow))
			rows[s.Colour] = append(rows[s.Colour], step)
			byStart[step.Start.Unix()] = rows
		}
	}
	var columns []column
	for _, start := range slices.Sorted(maps.Keys(byStart)) {
		c := column{start: time.Unix(start, 0).In(b.query.Zone)}
		for colour, rows := range byStart[start] {
			c.byColour[colour] = ops.SpendTotal(rows)
		}
		c.total = ops.SpendTotal(c.byColour[:])
		columns = append(columns, c)
	}
	return columns
}

// starts returns the start of each step of the range up to now, or none if there are too many.
func (b *breakdown) starts() (starts []time.Time) {
	for at := b.query.Since; !at.After(b.now) && (b.query.Until.IsZero() || at.Before(b.query.Until)); {
		if len(starts) == maxSteps {
			return nil
		}
		start, end := b.step().Period(at, b.query.Zone)
		starts = append(starts, start)
		at = end
	}
	return starts
}

func (b *breakdown) colourName(colour int) string {
	if colour == colours && len(b.Series) > colours+1 {
		return "others"
	}
	return b.Series[colour].Name
}

func (b *breakdown) chart(m measure, columns []column) chart {
	c := chart{Name: m.name, Total: m.format(m.value(b.Total)), Ticks: b.ticks(columns)}
	top, bottom := m.bounds(columns)
	if top == bottom {
		return c
	}
	c.Scale = []string{m.format(top), m.format((top + bottom) / 2), m.format(bottom)}
	percent := func(n int64) float64 { return 100 * float64(n) / float64(top-bottom) }
	slot := 100 / float64(len(columns))
	var drawn [colours + 1]bool
	for i, column := range columns {
		values := stepValues{Name: periodName(b.step(), column.start), Total: m.format(m.value(column.total))}
		above, below := percent(top), percent(top)
		for colour, row := range column.byColour {
			n := m.value(row)
			if n == 0 {
				continue
			}
			part := legendEntry{Name: b.colourName(colour), Colour: colour, Value: m.format(n)}
			values.Parts = append(values.Parts, part)
			drawn[colour] = true
			height := math.Abs(percent(n))
			y := below
			if n > 0 {
				above -= height
				y = above
			} else {
				below += height
			}
			c.Bars = append(c.Bars, bar{
				X:      rounded(slot * (float64(i) + 0.14)),
				Y:      rounded(y),
				Width:  rounded(slot * 0.72),
				Height: rounded(height),
				Colour: colour,
				Title:  fmt.Sprintf("%s, %s: %s", values.Name, part.Name, part.Value),
			})
		}
		if len(values.Parts) > 0 {
			c.Values = append(c.Values, values)
		}
	}
	slices.Reverse(c.Values)
	for colour := range drawn {
		if drawn[colour] {
			c.Legend = append(c.Legend, legendEntry{Name: b.colourName(colour), Colour: colour})
		}
	}
	return c
}

// bounds returns the ends of a scale that holds every bar. What an adjustment takes back is drawn
// below zero, which is then in the middle.
func (m measure) bounds(columns []column) (top, bottom int64) {
	var highest, deepest float64
	for _, column := range columns {
		var above, below float64
		for _, row := range column.byColour {
			above += max(0, float64(m.value(row)))
			below += max(0, -float64(m.value(row)))
		}
		highest = max(highest, above)
		deepest = max(deepest, below)
	}
	if deepest > 0 {
		top = roundUp(max(highest, deepest))
		return top, -top
	}
	if highest > 0 {
		return roundUp(highest), 0
	}
	return 0, 0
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

// ticks names the first, the middle and the last column.
func (b *breakdown) ticks(columns []column) (ticks []string) {
	layout := cmp.Or(map[ops.Dimension]string{ops.ByHour: "Mon 15:04", ops.ByMonth: "Jan 2006"}[b.step()], "2 Jan")
	if len(columns) > 3 {
		columns = []column{columns[0], columns[len(columns)/2], columns[len(columns)-1]}
	}
	for _, column := range columns {
		ticks = append(ticks, column.start.Format(layout))
	}
	return ticks
}
