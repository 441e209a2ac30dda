package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/processor/replay/report"
)

type shownQuote struct {
	prices.Quote
	List shownList `json:"list"`
}

type shownList struct {
	Source  string `json:"source"`
	Date    string `json:"date"`
	Digest  string `json:"digest"`
	InForce bool   `json:"in_force"`
}

func (q shownQuote) print(w io.Writer) error {
	var text strings.Builder
	line := func(label, value string) { fmt.Fprintf(&text, "%-9s%s\n", label, events.Printable(value)) }
	line("model", q.Model)
	switch {
	case q.Provider != "":
		line("entry", q.Entry+" at "+q.Provider)
	case q.Entry != "":
		line("entry", q.Entry+" in the policy")
	default:
		line("entry", "none")
	}
	line("why", q.Why)
	if q.Estimated {
		line("note", "usage at these rates is marked as estimated; give the model its own prices in the policy")
	}
	origin := "built in"
	if q.List.InForce {
		origin = "in force"
	}
	line("list", fmt.Sprintf("%s of %s, %s (%s)", q.List.Source, q.List.Date, origin, q.List.Digest))
	if q.ContextWindow > 0 {
		line("context", fmt.Sprintf("%d tokens", q.ContextWindow))
	}
	if len(q.Periods) > 0 {
		line("changes", "other rates hold "+strings.Join(q.Periods, ", ")+"; see --at")
	}
	fmt.Fprintf(&text, "\nDollars at %s, for a million tokens or a thousand searches or requests:\n", q.Time.Format(time.RFC3339))
	_, err := fmt.Fprint(w, text.String(), q.table())
	return err
}

func (q shownQuote) table() fmt.Stringer {
	keys := slices.DeleteFunc(prices.RateKeys(), func(key string) bool {
		_, priced := q.Rates[0].Prices[key]
		return !priced
	})
	heading := strings.NewReplacer("_mtok", "", "_kcount", "", "storage", "file", "_", " ")
	head := []string{"FOR"}
	for _, key := range keys {
		head = append(head, strings.ToUpper(heading.Replace(key)))
	}
	table := report.NewTable(head...)
	for _, rates := range q.Rates {
		row := []string{rates.For}
		for _, key := range keys {
			row = append(row, rates.Prices[key].String())
		}
		table.Row(row...)
	}
	return table
}
