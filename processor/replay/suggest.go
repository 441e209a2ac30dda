package replay

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/words"
)

// headroom is how far above the largest finished session a suggested cap lies.
const headroom = 1.5

// Suggestion is a starting policy in YAML, with its evidence as comments. It needs Options.Suggest.
func (r *Result) Suggestion() (string, error) {
	var sessions int64
	var steps, cost distribution
	rungs := newRungEvidence()
	err := r.each(func(t *tracked) error {
		sessions++
		s := &t.Main.Session
		trail, err := r.evidence.trails.find(session.Key(nil, s.Tenant, s.ID))
		if trail == nil || t.Partial {
			return err
		}
		// A session that a rule took for a loop while it waited on a poll did finish. The
		// suggestion exempts that tool, so its counts say nothing about the rungs.
		waited := r.evidence.waited(trail)
		marks := t.summary(&t.Main)
		healthy := !t.Main.Looped || waited || marks.Marked(false)
		finished := t.Succeeded || !t.Failed && healthy && !marks.Marked(true)
		if !waited {
			rungs.add(t, finished)
		}
		if !finished {
			return nil
		}
		steps.add(trail.MostSteps)
		if s.Cost > 0 {
			cost.add(int64(s.Cost))
		}
		return nil
	})
	var y strings.Builder
	fmt.Fprintf(&y, "# Suggested from %s. The caps come from the %s that finished:\n", words.Plural(sessions, "session"), words.Count(steps.count))
	y.WriteString("# whole, and either labelled as successful or not failed, caught in a loop or stopped by an operator.\n")
	y.WriteString("# Try it with `doomstop replay --diff --policy FILE` before you apply it.\n\n")
	if steps.most > 0 {
		fmt.Fprintf(&y, "# Steps in an agent's longest turn: %s.\nmax_steps: %d\n\n", steps.describe(words.Count), max(steps.cap(), 10))
	} else {
		y.WriteString("# No finished session took a step, so max_steps keeps its default.\n\n")
	}
	if cost.most > 0 {
		usd := func(n int64) string { return events.Money(n).USD() }
		fmt.Fprintf(&y, "# Cost of the %s with one: %s.\nmax_cost_usd: %s\n\n",
			words.Plural(cost.count, "session"), cost.describe(usd), max(events.Money(cost.cap()), events.Dollar/100))
	} else {
		y.WriteString("# No finished session has a cost, so max_cost_usd keeps its default.\n\n")
	}
	y.WriteString(rungs.suggest() + "\n")
	y.WriteString(r.evidence.suggestTools())
	return y.String(), err
}

func (v *evidence) suggestTools() string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(v.tools)), maps.Keys(v.outages.byTool))
	slices.Sort(names)
	var y strings.Builder
	for _, name := range slices.Compact(names) {
		if strings.ContainsAny(name, `*?[\`) { // a policy would read the name as a glob
			continue
		}
		reasons, settings := v.tools[name].suggestLoopKey()
		if reason := v.outages.describe(name); reason != "" {
			reasons += "  # " + reason + "\n"
			settings += "    pause_when_failing: true\n"
		}
		if settings != "" {
			fmt.Fprintf(&y, "%s  %s:\n%s", reasons, strconv.Quote(name), settings)
		}
	}
	if y.Len() == 0 {
		return "# No tool looks like polling, and no argument field looks like noise.\n"
	}
	return "tools:\n" + y.String()
}

// suggestLoopKey returns lines of comments, and the line of the tool's entry that they explain.
func (t *toolEvidence) suggestLoopKey() (reasons, setting string) {
	if t == nil {
		return "", ""
	}
	if t.polls() {
		reasons = fmt.Sprintf("  # Looks like polling: %s of its %s were in %s; the longest took %s.\n",
			words.Count(t.waiting), words.Plural(t.calls, "call"), words.Plural(t.waits, "wait"), words.Plural(t.longest, "call"))
		return reasons + "  # Exempt from the loop rules, it is still bounded by the caps.\n", "    loop_key: false\n"
	}
	var noise []string
	for _, field := range slices.Sorted(maps.Keys(t.fields)) {
		if f := t.fields[field]; f.noise() {
			noise = append(noise, strconv.Quote(field))
			reasons += fmt.Sprintf("  # %s looks like noise: it changed in %s, and the result stayed the same in %s.\n",
				strconv.Quote(field), words.Plural(f.changed, "otherwise equal call"), words.Count(f.same))
		}
	}
	if noise == nil {
		return "", ""
	}
	return reasons, fmt.Sprintf("    loop_key: {ignore: [%s]}\n", strings.Join(noise, ", "))
}
