package otlp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Some instrumentations spread a message over attributes, one for each value, with names such as
// gen_ai.prompt.3.tool_calls.0.name. Others make each message an event of the span, with such
// attributes of its own. Both are put together again as JSON, so that one reader serves all forms.

// numberedEntries returns the last entries of a list whose values are attributes of the span.
// A limit on the number of attributes may have dropped any of them.
func numberedEntries(a *attributes, f fact) []entry {
	for _, in := range a.inUse {
		for _, prefix := range in.Numbered[f] {
			if entries := entriesUnder(a, prefix); len(entries) > 0 {
				return entries
			}
		}
	}
	return nil
}

// numberOf returns the number after a prefix and what follows it, or -1.
func numberOf(key, prefix string) (number int, rest string) {
	rest, found := strings.CutPrefix(key, prefix)
	digits, rest, _ := strings.Cut(rest, ".")
	if !found || !isNumber(digits) {
		return -1, ""
	}
	number, _ = strconv.Atoi(digits) // it is short, and all digits
	return number, rest
}

func isNumber(word string) bool {
	const longest = 9
	return word != "" && len(word) <= longest && strings.Trim(word, "0123456789") == ""
}

func entriesUnder(a *attributes, prefix string) []entry {
	last := -1
	for _, candidate := range a.numbered {
		number, _ := numberOf(candidate.key, prefix)
		last = max(last, number)
	}
	type member struct {
		number int
		attribute
	}
	var members []member
	for _, candidate := range slices.Backward(a.numbered) {
		number, rest := numberOf(candidate.key, prefix)
		if number >= max(0, last-maxEntries) && len(members) < maxValues {
			members = append(members, member{number, attribute{key: rest, value: candidate.value}})
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return a.number - b.number })
	var entries []entry
	for len(members) > 0 {
		count := 1
		for count < len(members) && members[count].number == members[0].number {
			count++
		}
		own := members[:count]
		members = members[count:]
		entries = append(entries, func() gjson.Result {
			var leaves []leaf
			for _, m := range own {
				leaves = a.appendLeaf(leaves, m.attribute)
			}
			return assemble(leaves)
		})
	}
	return entries
}

// eventEntries returns the span's events that are messages. Each has the role that its name is given.
func eventEntries(a *attributes, roles map[string]string) []entry {
	var entries []entry
	for _, event := range a.spanEvents {
		role := roles[event.key]
		if role == "" {
			continue
		}
		entries = append(entries, func() gjson.Result {
			leaves := []leaf{{path: []string{"role"}, text: role}}
			a.eachOfEvent(event, func(member attribute) {
				if len(leaves) < maxValues {
					leaves = a.appendLeaf(leaves, member)
				}
			})
			return assemble(leaves)
		})
	}
	return entries
}

// A leaf is one value of a message, and the names and numbers that lead to it.
type leaf struct {
	path []string
	text string
}

const maxPathWords = 8

func (a *attributes) appendLeaf(leaves []leaf, from attribute) []leaf {
	text, present := a.text(from.value)
	if !present || strings.Count(from.key, ".") >= maxPathWords {
		return leaves
	}
	words := strings.Split(from.key, ".")
	name := words[len(words)-1]
	path := slices.DeleteFunc(words[:len(words)-1], func(word string) bool { return slices.Contains(a.Wrappers, word) })
	return append(leaves, leaf{path: append(path, name), text: text})
}

func assemble(leaves []leaf) gjson.Result {
	// Shorter words go first, so that 9 comes before 10.
	byWord := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	slices.SortStableFunc(leaves, func(a, b leaf) int { return slices.CompareFunc(a.path, b.path, byWord) })
	if len(leaves) == 0 {
		return gjson.Result{}
	}
	return gjson.Parse(stringOf(appendTree(nil, leaves, 0)))
}

// appendTree writes sorted leaves whose paths agree up to a depth.
func appendTree(out []byte, leaves []leaf, depth int) []byte {
	first := leaves[0]
	if len(first.path) == depth {
		return appendLeafValue(out, first)
	}
	brackets := "{}"
	if isNumber(first.path[depth]) {
		brackets = "[]"
	}
	out = append(out, brackets[0])
	for len(leaves) > 0 {
		word := leaves[0].path[depth]
		count := 1
		for count < len(leaves) && leaves[count].path[depth] == word {
			count++
		}
		if brackets == "{}" {
			out = append(appendQuoted(out, word), ':')
		}
		out = append(appendTree(out, leaves[:count], depth+1), ',')
		leaves = leaves[count:]
	}
	out[len(out)-1] = brackets[1]
	return out
}

// appendLeafValue writes text as a string, except for a list of calls, which is JSON itself.
func appendLeafValue(out []byte, l leaf) []byte {
	if l.path[len(l.path)-1] == "tool_calls" && isJSON(l.text) {
		return append(out, l.text...)
	}
	return appendQuoted(out, l.text)
}
