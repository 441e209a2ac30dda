package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// A chart has at most this many bars and points, however long the session is.
const (
	maxBars   = 120
	maxPoints = 400
)

// point is what a session had cost after some of its steps.
type point struct {
	steps int64
	total events.Money
}

// Chart is the geometry of a session's running cost, over a strip of its steps. Every figure is
// a percentage of the plot, so that the chart fits any width and its text keeps its size.
type Chart struct {
	// Curve is an SVG path from the first step to the session's whole cost. It is empty if
	// nothing was spent.
	Curve string
	Bars  []Bar
	Marks []Mark
}

// Bar is one step, or several in a long session.
type Bar struct {
	X, Width float64
	Action   events.Action
	Title    string
}

// Mark points at the first block or the first stop.
type Mark struct {
	X      float64
	Line   int // of text, from the top
	Text   string
	Action events.Action
}

// Flipped reports whether the mark's text goes to its left.
func (m Mark) Flipped() bool { return m.X > 50 }

// Chart lays out the session.
func (t *Timeline) Chart() Chart {
	chart := Chart{Curve: t.curve(), Bars: t.bars()}
	for _, row := range t.Rows {
		for _, c := range row.all() {
			chart.mark(c, t.across(float64(row.number)-0.5))
		}
	}
	return chart
}

func (t *Timeline) across(steps float64) float64 {
	return round(100 * max(0, steps) / float64(max(t.Steps, 1)))
}

func (t *Timeline) curve() string {
	if t.Cost == 0 {
		return ""
	}
	points := slices.Clone(t.unlisted)
	for _, row := range t.Rows {
		if row.Note == "" {
			points = append(points, point{row.number, row.Total})
		}
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.steps, b.steps) })
	var path strings.Builder
	path.WriteString("M0 100")
	var next int64
	for _, p := range points {
		if p.steps < next {
			continue
		}
		next = p.steps + 1 + t.Steps/maxPoints
		height := 100 * float64(p.total) / float64(t.Cost)
		fmt.Fprintf(&path, "L%g %g", t.across(float64(p.steps)), round(100-height))
	}
	path.WriteString("L100 0")
	return path.String()
}

func (t *Timeline) bars() []Bar {
	each := 1 + (t.Steps-1)/maxBars
	var bars []Bar
	for first := int64(0); first < t.Steps; first += each {
		steps := min(each, t.Steps-first)
		width := t.across(float64(steps))
		bars = append(bars, Bar{
			X:     round(t.across(float64(first)) + width*0.1),
			Width: round(width * 0.8),
			Title: fmt.Sprintf("steps %d to %d", first+1, first+steps),
		})
	}
	for _, row := range t.Rows {
		if row.Note != "" || row.number == 0 || row.number > t.Steps {
			continue
		}
		bar := &bars[(row.number-1)/each]
		if each == 1 {
			bar.Title = fmt.Sprintf("step %s: %s", row.Name(), t.USD(row.Cost))
		}
		if Strength(row.Worst()) > Strength(bar.Action) {
			bar.Action = row.Worst()
		}
	}
	return bars
}

func (chart *Chart) mark(c *events.Command, x float64) {
	action := Intent(c)
	marked := slices.ContainsFunc(chart.Marks, func(m Mark) bool { return m.Action == action })
	if marked || Strength(action) < Strength(events.Block) {
		return
	}
	mark := Mark{X: x, Line: 1, Text: Label(c) + ": " + Cause(c), Action: action}
	if action == events.Block {
		mark.Line = 2
	}
	chart.Marks = append(chart.Marks, mark)
}

func round(x float64) float64 { return math.Round(x*100) / 100 }
