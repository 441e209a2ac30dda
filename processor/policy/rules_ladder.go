package policy

import "github.com/doomstop/doomstop/processor/fold/rules"

type rung struct {
	name  string
	count *int64
	// refuses is false for the three kinds of warning.
	refuses bool
}

// rungsOf lists a ladder's rungs, weakest first.
func rungsOf(r *rules.Rungs) []rung {
	return []rung{
		{name: "observe", count: &r.Observe},
		{name: "steer", count: &r.Steer},
		{name: "escalate", count: &r.Escalate},
		{name: "block", count: &r.Block, refuses: true},
		{name: "stop", count: &r.Stop, refuses: true},
	}
}

// everyRule stands for all the rules that can be set where it is. Its rungs lie under those of a rule
// that is named beside it, and its "off" leaves such a rule on.
const everyRule = "*"

func readRules(n node, s *Settings, tool *Tool) {
	if n.value == everyRule {
		n.fail(`say what becomes of every rule, such as {"*": off} or {"*": {enforce: false}}`)
		return
	}
	every := n.child(everyRule)
	if mistakes := len(n.doc.errors); every.value != nil && !every.off() {
		readLadder(every, &Ladder{})
		if len(n.doc.errors) > mistakes { // or each rule would repeat them
			return
		}
	}
	var names []string
	for i, rule := range rules.All() {
		names = append(names, rule.Name)
		entry := n.child(rule.Name)
		ladder := &tool.Rules[i]
		if rule.BeyondCalls && tool != &s.anyTool {
			if entry.value != nil {
				entry.fail("this rule judges no call, so it cannot be set for one tool")
			}
			continue
		}
		if every.value != nil && !every.off() {
			readLadder(every, ladder)
			if rule.BeyondCalls {
				ladder.Block = 0
			}
		}
		if entry.value == nil {
			entry = every.at(rule.Name, nil)
			if every.off() {
				entry = every
			}
		}
		switch {
		case entry.off():
			ladder.Rungs = rules.Rungs{}
		case entry.value != nil || every.value != nil:
			readLadder(entry, ladder)
			checkLadder(entry, ladder, rule, s.Escalation)
		}
	}
	n.only(append(names, everyRule)...)
}

func readLadder(n node, l *Ladder) {
	var keys []string
	for _, r := range rungsOf(&l.Rungs) {
		keys = append(keys, r.name)
		n.child(r.name).count(r.count)
	}
	n.child("enforce").boolean(&l.Enforce)
	n.only(append(keys, "enforce")...)
}

// checkLadder refuses a rung that can never fire. The warnings may come in any order: each is an
// observe, and a steer takes over when the escalations are spent.
func checkLadder(n node, l *Ladder, rule rules.Rule, escalation Escalation) {
	rungs := rungsOf(&l.Rungs)
	for i, low := range rungs {
		if rule.Most > 0 && *low.count > rule.Most {
			n.fail("%s (%d) can never fire, because this rule counts to %d at most; lower it", low.name, *low.count, rule.Most)
			return
		}
		for j := len(rungs) - 1; j > i; j-- {
			high := rungs[j]
			if high.refuses && *high.count != 0 && *low.count >= *high.count {
				n.fail("%[1]s (%[2]d) can never fire, because %[3]s is %[4]d; lower %[1]s or raise %[3]s", low.name, *low.count, high.name, *high.count)
				return
			}
		}
	}
	switch {
	case l.Block == 1 || l.Stop == 1:
		n.fail("a count of 1 is a first attempt, not a loop; block and stop start at 2")
	case l.Block > 0 && rule.BeyondCalls:
		n.fail("block can never fire, because this rule judges no call; use steer, escalate or stop")
	case l.Escalate > 0 && escalation.Model == "":
		n.fail("escalate can never fire, because there is no model to escalate to; add escalation: {model: NAME}")
	}
}
