package policy

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// node is a value in a policy file and the path to it. Its readers leave their target
// alone if the value is absent, and record a mistake if it is of the wrong kind.
type node struct {
	doc   *document
	path  []string
	value any
}

func (n node) fail(format string, args ...any) {
	where := ""
	if len(n.path) > 0 {
		where = events.Printable(strings.Join(n.path, ".")) + ": "
	}
	n.doc.errors = append(n.doc.errors, fmt.Errorf("%s:%d: %s%s", n.doc.name, n.doc.line(n.path), where, fmt.Sprintf(format, args...)))
}

func (n node) at(key string, value any) node {
	return node{n.doc, append(slices.Clip(n.path), key), value}
}

func (n node) child(key string) node {
	m, _ := n.value.(map[string]any)
	return n.at(key, m[key])
}

func (n node) mapping() map[string]any {
	m, ok := n.value.(map[string]any)
	if !ok && n.value != nil {
		n.fail("must be a map of keys to values")
	}
	return m
}

func (n node) entries() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for _, key := range slices.Sorted(maps.Keys(n.mapping())) {
			if !yield(key, n.child(key)) {
				return
			}
		}
	}
}

// only refuses any key but these.
func (n node) only(keys ...string) {
	for key, child := range n.entries() {
		if !slices.Contains(keys, key) {
			child.fail("unknown key; use one of %s", strings.Join(keys, ", "))
		}
	}
}

// items reads a list. A single value stands for a list of one.
func (n node) items() []node {
	list, ok := n.value.([]any)
	if !ok && n.value != nil {
		return []node{n}
	}
	var items []node
	for i, item := range list {
		items = append(items, n.at(strconv.Itoa(i), item))
	}
	return items
}

func (n node) text() string {
	switch n.value.(type) {
	case map[string]any, []any:
		return "a list or map"
	case nil:
		return ""
	}
	return fmt.Sprint(n.value)
}

func (n node) name() string {
	switch n.value.(type) {
	case map[string]any, []any, nil:
		n.fail("must be a name")
	}
	return n.text()
}

func (n node) names() (names []string) {
	for _, item := range n.items() {
		names = append(names, item.name())
	}
	return names
}

func (n node) off() bool {
	return slices.Contains([]string{"off", "false", "no"}, strings.ToLower(n.text()))
}

func (n node) boolean(into *bool) {
	on := slices.Contains([]string{"on", "true", "yes"}, strings.ToLower(n.text()))
	if on || n.off() {
		*into = on
	} else if n.value != nil {
		n.fail("%q is not true or false", n.text())
	}
}

func oneOf[T ~string](n node, into *T, words ...T) {
	if slices.Contains(words, T(n.text())) {
		*into = T(n.text())
	} else if n.value != nil {
		n.fail("%q is not one of %v", n.text(), words)
	}
}

// count reads a positive whole number, or off as 0.
func (n node) count(into *int64) {
	if count, err := strconv.ParseInt(n.text(), 10, 64); err == nil && count > 0 || n.off() {
		*into = count
	} else if n.value != nil {
		n.fail("%q is not a whole number from 1 up, or off", n.text())
	}
}

func (n node) money(into *events.Money) {
	if amount, err := events.ParseMoney(strings.TrimPrefix(n.text(), "$")); err == nil {
		*into = amount
	} else if n.value != nil {
		n.fail("%q: dollars %v", n.text(), err)
	}
}

// ratio reads a number above 0 and up to most.
func (n node) ratio(into *float64, most float64) {
	if ratio, err := strconv.ParseFloat(n.text(), 64); err == nil && ratio > 0 && ratio <= most {
		*into = ratio
	} else if n.value != nil {
		n.fail("%q is not a number above 0 and up to %v", n.text(), most)
	}
}

// duration reads 90s, 36h or 7d.
func (n node) duration(into *time.Duration, least, most time.Duration) {
	d, err := time.ParseDuration(n.text())
	if days, ok := strings.CutSuffix(n.text(), "d"); ok {
		d, err = time.ParseDuration(days + "h")
		d = min(d, math.MaxInt64/24) * 24
	}
	switch {
	case n.value == nil:
	case err != nil:
		n.fail("%q is not a length of time with its unit, such as 90s, 5m, 36h or 7d", n.text())
	case d < least || d > most:
		n.fail("%s is not between %s and %s", n.text(), least, most)
	default:
		*into = d
	}
}
