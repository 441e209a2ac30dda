package policy

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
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
	return text + defaultRoles
}

//go:embed roles.yaml
var defaultRoles string

// loops is the part of Settings that recognises loops.
type loops struct {
	Escalation Escalation

	actsUnwarned bool
	anyTool      Tool
	tools        toolTable
	defaultTools *toolTable // those of the basis, which give a call its role if the policy gives none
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

// AnyTool returns the policy for tools without an entry, and for rules that judge no call.
func (s *Settings) AnyTool() *Tool { return &s.anyTool }

// ActsUnwarned reports whether some enforced rule can block or stop with no observe before it.
func (s *Settings) ActsUnwarned() bool { return s.actsUnwarned }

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
	if s.defaultTools == nil { // the defaults are read first, and their tools are the same for every tenant
		if n.doc.tools == nil {
			n.doc.tools = new(readTools(n.child("tools"), s))
		}
		s.defaultTools = n.doc.tools
		return
	}
	s.tools = readTools(n.child("tools"), s)

	s.actsUnwarned = s.anyTool.actsUnwarned()
	for _, tool := range s.tools.byName {
		s.actsUnwarned = s.actsUnwarned || tool.actsUnwarned()
	}
}
