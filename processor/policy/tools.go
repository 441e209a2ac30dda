package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/processor/fold/rules"
)

// Tool is the policy as it applies to one tool, or to some of its calls.
type Tool struct {
	Rules   [rules.Number]Ladder // by the rule's index
	Exempt  bool                 // loop_key: false
	LoopKey *LoopKey             // nil: all the arguments, as they are
	Pause   *Pause               // nil: it is never paused but by hand

	role  rules.Role // "" if the entry gives none
	cases []toolCase
}

// A toolCase is an item of a tool's "when": its entry, changed for the calls that match.
type toolCase struct {
	match Match
	tool  *Tool
}

// With returns the policy for a call with these arguments, which are canonical JSON.
func (t *Tool) With(arguments jsontext.Value) *Tool {
	for _, c := range t.cases {
		if c.match.Matches(arguments) {
			return c.tool
		}
	}
	return t
}

func (t *Tool) actsUnwarned() bool {
	unwarned := func(l Ladder) bool { return l.Enforce && !l.Warns() && (l.Block > 0 || l.Stop > 0) }
	return slices.ContainsFunc(t.Rules[:], unwarned) || slices.ContainsFunc(t.cases, func(c toolCase) bool { return c.tool.actsUnwarned() })
}

// toolTable holds the entries under "tools".
type toolTable struct {
	byName map[string]*Tool
	globs  []toolGlob // longest first
}

type toolGlob struct {
	pattern *regexp.Regexp
	tool    *Tool
}

// find returns the entry with this name, or else the longest glob that matches it, or else nil.
func (t *toolTable) find(name string) *Tool {
	if tool, ok := t.byName[name]; ok {
		return tool
	}
	for _, g := range t.globs {
		if g.pattern.MatchString(name) {
			return g.tool
		}
	}
	return nil
}

// Tool returns the policy for a tool. With narrows it to one call.
func (s *Settings) Tool(name string) *Tool { return cmp.Or(s.tools.find(name), &s.anyTool) }

// Role returns what a call is for, as the policy says or else the defaults. The two are looked up
// apart, so that giving a tool a loop_key does not take away its role.
func (s *Settings) Role(name string, arguments jsontext.Value) rules.Role {
	for _, table := range [...]*toolTable{&s.tools, s.defaultTools} {
		if tool := table.find(name); tool != nil {
			if role := tool.With(arguments).role; role != "" {
				return role
			}
		}
	}
	return rules.NoRole
}

func readTools(n node, s *Settings) toolTable {
	table := toolTable{byName: map[string]*Tool{}}
	var globs []string
	for name, entry := range n.entries() {
		entry.only("loop_key", "rules", "role", "pause_when_failing", "when")
		tool := readTool(entry, s, s.anyTool)
		var cases []toolCase
		for _, item := range entry.child("when").items() {
			item.only("arguments", "loop_key", "rules", "role", "pause_when_failing")
			cases = append(cases, toolCase{match: readMatch(item.child("arguments")), tool: readTool(item, s, *tool)})
		}
		tool.cases = cases
		table.byName[name] = tool
		if strings.ContainsAny(name, "*?") {
			globs = append(globs, name)
		}
	}
	slices.SortStableFunc(globs, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, glob := range globs {
		table.globs = append(table.globs, toolGlob{pattern: wholeGlob(glob), tool: table.byName[glob]})
	}
	return table
}

// readTool lays what an entry sets over the policy that it inherits.
func readTool(n node, s *Settings, tool Tool) *Tool {
	readRules(n.child("rules"), s, &tool)
	oneOf(n.child("role"), &tool.role, rules.Poll, rules.Wait, rules.Browse, rules.NoRole)
	tool.Pause = readPause(n, tool.Pause)
	if key := n.child("loop_key"); key.value != nil {
		tool.Exempt = key.off()
		tool.LoopKey = nil
		if !tool.Exempt {
			tool.LoopKey = readLoopKey(key)
		}
	}
	return &tool
}
