package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
)

// A series holds a figure's value in each round.
type series []float64

// quantile is by nearest rank.
func (s series) quantile(share float64) float64 {
	return slices.Sorted(slices.Values(s))[max(0, int(math.Ceil(share*float64(len(s))))-1)]
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over divides round by round. It is empty if either program was left out.
func (s series) over(other series) (ratios series) {
	for i := range min(len(s), len(other)) {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}

// each takes one figure from the result of every round.
func each[T any](rounds []T, figure func(T) float64) (s series) {
	for _, round := range rounds {
		s = append(s, figure(round))
	}
	return s
}

// A target is a bound on a figure's median. The zero value is none.
type target struct {
	words string
	holds func(float64) bool
}

func atLeast(bound float64) target {
	return target{fmt.Sprint("at least ", bound), func(x float64) bool { return x >= bound }}
}

func atMost(bound float64) target {
	return target{fmt.Sprint("at most ", bound), func(x float64) bool { return x <= bound }}
}

func under(bound float64) target {
	return target{fmt.Sprint("under ", bound), func(x float64) bool { return x < bound }}
}

type figure struct {
	name   string
	rounds series
	target target
}

type report []figure

func (r *report) add(name string, rounds series) { r.hold(name, rounds, target{}) }

func (r *report) hold(name string, rounds series, t target) {
	if len(rounds) > 0 {
		*r = append(*r, figure{name, rounds, t})
	}
}

// rounded keeps four digits, which is more than any figure here deserves.
func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 4, 64), 64)
	return x
}

func (r report) printTable(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FIGURE\tMEDIAN\tLOWEST\tHIGHEST\tTARGET")
	for _, f := range r {
		fmt.Fprint(table, f.name, "\t")
		for _, x := range []float64{f.rounds.median(), slices.Min(f.rounds), slices.Max(f.rounds)} {
			fmt.Fprint(table, strconv.FormatFloat(rounded(x), 'f', -1, 64), "\t")
		}
		switch {
		case f.target.holds == nil:
			fmt.Fprintln(table)
		case f.target.holds(f.rounds.median()):
			fmt.Fprintln(table, f.target.words+": met")
		default:
			fmt.Fprintln(table, f.target.words+": MISSED")
		}
	}
	table.Flush()
}

// printJSON writes one line: what it is told about the run, and the median of each figure.
func (r report) printJSON(w io.Writer, line map[string]float64) error {
	for _, f := range r {
		line[f.name] = rounded(f.rounds.median())
	}
	text, err := json.Marshal(line, json.Deterministic(true))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", text)
	return err
}
