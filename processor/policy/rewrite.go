package policy

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

func readTree(text string) (map[string]any, error) {
	tree, err := (&document{name: "the policy"}).read(text)
	return mapOf(tree), err
}

// rewrite returns the text of a tree that was made from another, by adding and replacing values. It
// changes only the lines of those, so that comments and order stay. Where that fails, as in JSON or
// around an anchor, it writes the whole anew.
func rewrite(text string, before, after map[string]any) string {
	for _, path := range differences(before, after, nil) {
		text = rewriteValue(text, path, after)
	}
	if written, err := readTree(text); err == nil && reflect.DeepEqual(written, after) {
		return text
	}
	return blockYAML(after, 0)
}

// differences returns the path of each value that is new or has changed.
func differences(before, after map[string]any, path []string) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(after)) {
		here := append(slices.Clip(path), key)
		switch old, now := mapOf(before[key]), mapOf(after[key]); {
		case old != nil && now != nil:
			paths = append(paths, differences(old, now, here)...)
		case !reflect.DeepEqual(before[key], after[key]):
			paths = append(paths, here)
		}
	}
	return paths
}

// rewriteValue follows a path down the text's block mappings, and writes what is left of it there.
func rewriteValue(text string, path []string, after map[string]any) string {
	doc := &document{}
	before, err := doc.read(text)
	members := blockMembers(doc.body)
	if err != nil || doc.body != nil && members == nil {
		return text
	}
	lines := slices.Collect(strings.Lines(strings.TrimSuffix(text, "\n") + "\n"))
	if text == "" {
		lines = nil
	}
	end := len(lines) // of the mapping at hand
	for depth, key := range path {
		indent := 0
		if len(members) > 0 {
			indent = members[0].Key.GetToken().Position.Column - 1
		}
		written := blockYAML(map[string]any{key: after[key]}, indent)
		i := slices.IndexFunc(members, func(m *ast.MappingValueNode) bool { return m.Key.GetToken().Value == key })
		if i < 0 {
			return strings.Join(slices.Insert(lines, end, written), "")
		}
		start := min(members[i].Key.GetToken().Position.Line, len(lines)) - 1
		end = memberEnd(lines, start, indent)
		value := members[i].Value
		before = mapOf(before)[key]
		if item, at, ok := addedItem(value, before, after[key]); ok {
			return strings.Join(slices.Insert(lines, start+1, strings.Repeat(" ", at)+"- "+flowYAML(item)+"\n"), "")
		}
		members = blockMembers(value)
		if members == nil || depth == len(path)-1 {
			return strings.Join(slices.Replace(lines, start, end, written), "")
		}
		after = mapOf(after[key])
	}
	return text
}

func blockMembers(n ast.Node) []*ast.MappingValueNode {
	if mapping, ok := n.(*ast.MappingNode); ok && !mapping.IsFlowStyle {
		return mapping.Values
	}
	return nil
}

// addedItem finds the one item that has been put in front of a block list, and that list's indent.
func addedItem(n ast.Node, before, after any) (item any, indent int, ok bool) {
	written, isList := n.(*ast.SequenceNode)
	list, _ := after.([]any)
	if !isList || written.IsFlowStyle || len(list) == 0 || !reflect.DeepEqual(before, list[1:]) {
		return nil, 0, false
	}
	return list[0], written.Start.Position.Column - 1, true
}

// memberEnd returns the line after the last one of the member that starts on a line.
func memberEnd(lines []string, start, indent int) int {
	end := start + 1
	for i := end; i < len(lines); i++ {
		content := strings.TrimLeft(lines[i], " ")
		depth := len(lines[i]) - len(content)
		switch {
		case strings.TrimSpace(content) == "" || content[0] == '#':
		case depth > indent || depth == indent && strings.HasPrefix(content, "- "):
			end = i + 1
		default:
			return end
		}
	}
	return end
}

// blockYAML writes a map with a line for each member. What holds no other map or list stays on its line.
func blockYAML(tree map[string]any, indent int) string {
	var y strings.Builder
	margin := strings.Repeat(" ", indent)
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		y.WriteString(margin + flowYAML(key) + ":")
		list, _ := tree[key].([]any)
		inner := mapOf(tree[key])
		switch {
		case slices.ContainsFunc(list, isNested):
			y.WriteString("\n")
			for _, item := range list {
				y.WriteString(margin + "  - " + flowYAML(item) + "\n")
			}
		case slices.ContainsFunc(slices.Collect(maps.Values(inner)), isNested):
			y.WriteString("\n" + blockYAML(inner, indent+2))
		default:
			y.WriteString(" " + flowYAML(tree[key]) + "\n")
		}
	}
	return y.String()
}

func isNested(value any) bool {
	_, isList := value.([]any)
	return isList || mapOf(value) != nil
}

var (
	// A number needs no quotes, since a policy keeps it as it was typed.
	plainScalar  = regexp.MustCompile(`^(?:[A-Za-z_][\w-]*|\d+(?:\.\d+)?)$`)
	reservedWord = regexp.MustCompile(`^(?i:true|false|null)$`)
)

func flowYAML(value any) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		if plainScalar.MatchString(v) && !reservedWord.MatchString(v) {
			return v
		}
		return strconv.Quote(v)
	case []any:
		for _, item := range v {
			parts = append(parts, flowYAML(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, flowYAML(key)+": "+flowYAML(v[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}
