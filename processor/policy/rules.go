package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/rules"
)

// RulesVersion grows with each release whose folds could give other commands for the same events
// and policy.
const RulesVersion = 3

// loopKeys are the keys of a policy that readLoops reads.
var loopKeys = []string{"rules", "tools", "escalation"}

// loopDefaults returns the part of the built-in defaults that is about rules. A rule that a
// recorded basis does not name is off under it.
func loopDefaults() string {
	text := "escalation: {max: 2}\nrules:\n"
	for _, rule := range rules.All() {
		var set []string
		for _, r := range rungsOf(&rule.Rungs) {
			if *r.count > 0 {
				set = append(set, fmt.Sprintf("%s: %d", r.name, *r.count))
			}
		}
		text += fmt.Sprintf("  %s: {%s}\n", rule.Name, strings.Join(set, ", "))
	}
	return text
}

// loops is the part of Settings that recognises loops.
type loops struct {
	Escalation Escalation

	actsUnwarned bool
	anyTool      Tool
	tools        map[string]*Tool
	globs        []toolGlob // longest first
}

// Escalation is what the escalate rung asks for: one step with Model, at most Max times a session.
type Escalation struct {
	Model string
	Max   int64
}

// Ladder holds the counts at which a rule acts.
type Ladder struct {
	rules.Rungs
	Enforce bool
}

// Warns reports whether the ladder has a warning, which must then come before it blocks or stops.
func (l *Ladder) Warns() bool { return l.Observe > 0 || l.Steer > 0 || l.Escalate > 0 }

// Tool is the policy as it applies to one tool.
type Tool struct {
	Rules   [rules.Number]Ladder // by the rule's index
	Exempt  bool                 // loop_key: false
	LoopKey *LoopKey             // nil: all the arguments, as they are
}

type toolGlob struct {
	pattern *regexp.Regexp
	tool    *Tool
}

// Tool returns the entry with this name, or else the longest glob that matches it.
func (s *Settings) Tool(name string) *Tool {
	if t, ok := s.tools[name]; ok {
		return t
	}
	for _, g := range s.globs {
		if g.pattern.MatchString(name) {
			return g.tool
		}
	}
	return &s.anyTool
}

// AnyTool returns the policy for tools without an entry, and for rules that judge no call.
func (s *Settings) AnyTool() *Tool { return &s.anyTool }

// ActsUnwarned reports whether some enforced rule can block or stop with no observe before it.
func (s *Settings) ActsUnwarned() bool { return s.actsUnwarned }

func (t *Tool) actsUnwarned() bool {
	return slices.ContainsFunc(t.Rules[:], func(l Ladder) bool { return l.Enforce && !l.Warns() && (l.Block > 0 || l.Stop > 0) })
}

func readLoops(n node, s *Settings) {
	escalation := n.child("escalation")
	escalation.only("model", "max")
	if model := escalation.child("model"); model.value != nil {
		s.Escalation.Model = model.name()
		if len(s.Escalation.Model) > events.MaxIdentifier {
			model.fail("a model's name is at most %d bytes", events.MaxIdentifier)
		}
	}
	escalation.child("max").count(&s.Escalation.Max)

	for i := range s.anyTool.Rules {
		s.anyTool.Rules[i].Enforce = s.Enforce
	}
	readRules(n.child("rules"), s, &s.anyTool)
	readTools(n.child("tools"), s)

	s.actsUnwarned = s.anyTool.actsUnwarned()
	for _, tool := range s.tools {
		s.actsUnwarned = s.actsUnwarned || tool.actsUnwarned()
	}
}

func readTools(n node, s *Settings) {
	s.tools = map[string]*Tool{}
	var globs []string
	for name, entry := range n.entries() {
		entry.only("loop_key", "rules")
		tool := s.anyTool
		readRules(entry.child("rules"), s, &tool)
		key := entry.child("loop_key")
		if key.off() {
			tool.Exempt = true
		} else if key.value != nil {
			tool.LoopKey = readLoopKey(key)
		}
		s.tools[name] = &tool
		if strings.ContainsAny(name, "*?") {
			globs = append(globs, name)
		}
	}
	slices.SortStableFunc(globs, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, glob := range globs {
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
		s.globs = append(s.globs, toolGlob{pattern: regexp.MustCompile("(?s)^" + pattern + "$"), tool: s.tools[glob]})
	}
}

func readLoopKey(n node) *LoopKey {
	var k LoopKey
	switch n.value.(type) {
	case map[string]any:
		n.only("fields", "ignore", "normalize", "strip_prefix")
		k = LoopKey{Fields: n.child("fields").names(), Ignore: n.child("ignore").names(), StripPrefix: n.child("strip_prefix").names()}
		for _, item := range n.child("normalize").items() {
			var step string
			oneOf(item, &step, "trim", "lowercase", "collapse_whitespace")
			k.Normalize = append(k.Normalize, step)
		}
	case bool:
	default:
		k.Fields = n.names()
	}
	if len(k.Fields)+len(k.Ignore)+len(k.Normalize)+len(k.StripPrefix) == 0 {
		n.fail("says nothing; give a list of fields, a map of fields, ignore, normalize or strip_prefix, or false")
	}
	return &k
}
