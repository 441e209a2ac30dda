package console_test

import (
	"html"
	"regexp"
	"strings"
)

var (
	tag    = regexp.MustCompile(`<[^>]*>`)
	anchor = regexp.MustCompile(`(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>`)
)

// textOf is what a reader sees of some markup, on one line.
func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(markup, " "))), " ")
}

// parts returns each piece of markup from a start to the next end, without those.
func parts(markup, start, end string) (found []string) {
	for _, rest := range strings.Split(markup, start)[1:] {
		part, _, _ := strings.Cut(rest, end)
		found = append(found, part)
	}
	return found
}

// part returns the first of the parts, or "".
func part(markup, start, end string) string { return append(parts(markup, start, end), "")[0] }

type link struct{ address, text string }

func linksIn(markup string) (links []link) {
	for _, match := range anchor.FindAllStringSubmatch(markup, -1) {
		links = append(links, link{address: html.UnescapeString(match[1]), text: textOf(match[2])})
	}
	return links
}

// A tableRow is a row of the Spend page, with its cells by their labels.
type tableRow struct {
	class, name string
	cells       map[string]string
	links       []link
}

func spendRows(page string) (rows []tableRow) {
	for _, markup := range parts(page, `<tr class="`, "</tr>") {
		row := tableRow{name: textOf(part(markup, `<td class="name">`, "</td>")), cells: map[string]string{}, links: linksIn(markup)}
		row.class, _, _ = strings.Cut(markup, `"`)
		for _, cell := range parts(markup, `data-label="`, "</td>") {
			label, content, _ := strings.Cut(cell, `">`)
			row.cells[label] = textOf(content)
		}
		rows = append(rows, row)
	}
	return rows
}

// chartTotal returns the figure at the head of a chart.
func chartTotal(page, name string) string { return textOf(part(page, "<h2>"+name+"</h2><b>", "</b>")) }
