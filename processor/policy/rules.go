package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// RulesVersion grows with each release whose folds could give other commands for the same events
// and policy.
const RulesVersion = 2

// loopKeys are the keys of a policy that readLoops reads.
var loopKeys = []string{"rules", "tools"}

// loopDefaults returns the part of the built-in defaults that is about rules. A rule that a
// recorded basis does not name is off under it.
func loopDefaults() string {
	return `rules:
  repeat_failing: {observe: 2, block: 3, stop: 6}
  repeat_unchanged: {observe: 3, block: 4, stop: 7}
  repeat_polling: {observe: 5, block: 20, stop: 23}
  same_error: {observe: 3, block: 6, stop: 9}
  futile: {observe: 4, block: 10, stop: 13}
  stall: {observe: 8, stop: 15}
`
}

// loops is the part of Settings that recognises loops.
type loops struct {
	anyTool Tool
	tools   map[string]*Tool
	globs   []toolGlob // longest first
}

// Rule is one way to recognise a loop.
type Rule uint8

const (
	RepeatFailing Rule = iota
	RepeatUnchanged
	RepeatPolling
	SameError
	Futile
	Stall
	Rules // how many there are
)

func (r Rule) String() string {
	return [Rules]string{"repeat_failing", "repeat_unchanged", "repeat_polling", "same_error", "futile", "stall"}[r]
}

// Ladder holds the counts at which a rule acts. A rung of 0 is off.
type Ladder struct {
	Observe, Block, Stop int64
	Enforce              bool
}

// Tool is the policy as it applies to one tool.
type Tool struct {
	Rules   [Rules]Ladder
	Exempt  bool     // loop_key: false
	LoopKey *LoopKey // nil: all the arguments, as they are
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

func readLoops(n node, s *Settings) {
	for rule := range Rules {
		s.anyTool.Rules[rule].Enforce = s.Enforce
	}
	readRules(n.child("rules"), &s.anyTool)
	readTools(n.child("tools"), s)
}

func readRules(n node, tool *Tool) {
	var names []string
	for rule := range Rules {
		names = append(names, rule.String())
		entry, ladder := n.child(rule.String()), &tool.Rules[rule]
		if entry.off() {
			*ladder = Ladder{Enforce: ladder.Enforce}
		} else if entry.value != nil {
			readLadder(entry, ladder)
		}
	}
	n.only(names...)
}

func readLadder(n node, l *Ladder) {
	n.only("observe", "block", "stop", "enforce")
	n.child("observe").count(&l.Observe)
	n.child("block").count(&l.Block)
	n.child("stop").count(&l.Stop)
	n.child("enforce").boolean(&l.Enforce)
	names, rungs := [...]string{"observe", "block", "stop"}, [...]int64{l.Observe, l.Block, l.Stop}
	for low := range rungs {
		for high := len(rungs) - 1; high > low; high-- {
			if rungs[high] != 0 && rungs[low] >= rungs[high] {
				n.fail("%[1]s (%[2]d) can never fire, because %[3]s is %[4]d; lower %[1]s or raise %[3]s", names[low], rungs[low], names[high], rungs[high])
				return
			}
		}
	}
	if l.Block == 1 || l.Stop == 1 {
		n.fail("a count of 1 is a first attempt, not a loop; block and stop start at 2")
	}
}

func readTools(n node, s *Settings) {
	s.tools = map[string]*Tool{}
	var globs []string
	for name, entry := range n.entries() {
		entry.only("loop_key", "rules")
		tool := s.anyTool
		readRules(entry.child("rules"), &tool)
		if key := entry.child("loop_key"); key.off() {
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
		s.globs = append(s.globs, toolGlob{regexp.MustCompile("(?s)^" + pattern + "$"), s.tools[glob]})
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
