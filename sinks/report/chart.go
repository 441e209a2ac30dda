package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/doomstop/doomstop/events"
)

// The plot's edges, in the units of the template's viewBox of 960 by 170.
const (
	plotLeft, plotRight = 64.0, 952.0
	plotTop, plotBottom = 40.0, 148.0
)

// Chart is the geometry of a session's cost per step.
type Chart struct {
	Bars  []Bar
	Marks []Mark
	// Peak labels the top of the scale. It is empty if no step cost anything.
	Peak string
}

// Bar is one step.
type Bar struct {
	X, Y, Width, Height, Middle float64
	Action                      events.Action
	Title                       string
	Tick                        string // the step's label, on some bars
}

// Mark points at the first block or the first stop.
type Mark struct {
	X, Y, TextX  float64
	Anchor, Text string
	Action       events.Action
}

// Chart lays out the cost of each step, with the first block and the first stop marked.
func (t *Timeline) Chart() Chart {
	var chart Chart
	var peak events.Money
	steps := 0
	for _, row := range t.Rows {
		if row.Note == "" {
			steps, peak = steps+1, max(peak, row.Cost)
		}
	}
	if peak > 0 {
		chart.Peak = peak.USD()
	}
	slot := (plotRight - plotLeft) / float64(max(steps, 8))
	for _, row := range t.Rows {
		x := plotLeft + slot*float64(len(chart.Bars))
		if row.Note == "" {
			height := max(3, (plotBottom-plotTop)*float64(row.Cost)/float64(max(peak, 1)))
			bar := Bar{
				X: round(x + slot*0.12), Y: round(plotBottom - height), Width: round(slot * 0.76), Height: round(height),
				Middle: round(x + slot/2), Action: row.Worst(), Title: fmt.Sprintf("step %s: %s", row.Name(), row.Cost.USD()),
			}
			if len(chart.Bars)%(1+steps/25) == 0 && len(row.Step) <= 4 {
				bar.Tick = string(row.Step)
			}
			chart.Bars, x = append(chart.Bars, bar), bar.Middle
		}
		for _, c := range row.all() {
			chart.mark(c, x)
		}
	}
	return chart
}

func (chart *Chart) mark(c *events.Command, x float64) {
	action := Intent(c)
	if Strength(action) < Strength(events.Block) || slices.ContainsFunc(chart.Marks, func(m Mark) bool { return m.Action == action }) {
		return
	}
	// A block and a stop have a line of text each, and each text points away from the other.
	mark := Mark{X: round(x), Y: 14, TextX: round(x + 6), Anchor: "start", Text: Label(c) + ": " + Cause(c), Action: action}
	if action == events.Block {
		mark.Y = 30
	}
	if x > plotRight-220 || action == events.Block && x > plotLeft+160 {
		mark.TextX, mark.Anchor = round(x-6), "end"
	}
	chart.Marks = append(chart.Marks, mark)
}

func round(x float64) float64 { return math.Round(x*100) / 100 }
