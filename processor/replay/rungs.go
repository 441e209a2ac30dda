package replay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/words"
	"github.com/doomstop/doomstop/state/codec"
)

const (
	// A rung is raised over the healthy sessions unless that loses more than this many catches
	// for each one that it spares.
	catchesPerInterruption = 10
	// A rung is lowered only on the word of this many successful sessions, and stays this far above them.
	enoughSuccesses = 200
	margin          = 2
	lowestRung      = 3
)

// probe folds a session with no rule enforced, so that no stop cuts a count short.
type probe struct {
	State session.State
	Peaks [rules.Number]int64
}

func (p *probe) note(out *session.Output) {
	for i, count := range out.Counts {
		p.Peaks[i] = max(p.Peaks[i], count)
	}
}

func (p *probe) walk(c *codec.Codec) {
	p.State.Walk(c)
	for i := range p.Peaks {
		c.Ints(&p.Peaks[i])
	}
}

// peaks counts sessions by the highest count that one rule reached in them.
type peaks map[int64]int64

func (p peaks) highest() (highest int64) {
	for peak := range p {
		highest = max(highest, peak)
	}
	return highest
}

func (p peaks) reaching(rung int64) (sessions int64) {
	for peak, n := range p {
		if peak >= rung {
			sessions += n
		}
	}
	return sessions
}

// rungEvidence is how far each rule counted in sessions that went well, and in those that did not.
type rungEvidence struct {
	healthy, failed     [rules.Number]peaks
	successes, failures int64
	// How many of each rule's alarms people called loops, and how many they did not.
	upheld, overturned [rules.Number]int64
}

func newRungEvidence() *rungEvidence {
	v := &rungEvidence{}
	for i := range rules.Number {
		v.healthy[i] = peaks{}
		v.failed[i] = peaks{}
	}
	return v
}

// add takes a session for healthy if it succeeded or, for want of an outcome, if it finished. For
// the rule that it is about, a person's verdict comes before either.
func (v *rungEvidence) add(t *tracked, finished bool) {
	if t.Succeeded {
		v.successes++
	} else if t.Failed {
		v.failures++
	}
	for i, peak := range t.Probe.Peaks {
		upheld, overturned := t.verdictsOn(rules.At(i).Name)
		v.upheld[i] += upheld
		v.overturned[i] += overturned
		switch {
		case upheld > 0 || overturned == 0 && t.Failed:
			v.failed[i][peak]++
		case overturned > 0 || finished:
			v.healthy[i][peak]++
		}
	}
}

func (t *tracked) verdictsOn(rule string) (upheld, overturned int64) {
	for _, f := range t.Findings {
		switch {
		case f.Rule != rule:
		case f.Loop:
			upheld++
		default:
			overturned++
		}
	}
	return upheld, overturned
}

// suggest returns the rules section of a policy, with each rule that the history has a word on.
func (v *rungEvidence) suggest() string {
	var y strings.Builder
	for i, rule := range rules.All() {
		healthy, failed := v.healthy[i], v.failed[i]
		now := cmp.Or(rule.Rungs.Block, rule.Rungs.Stop)
		if now == 0 || max(healthy.highest(), failed.highest()) < min(max(rule.Rungs.Observe, 2), now) {
			continue
		}
		rung := v.choose(healthy, failed, now)
		if judged := v.upheld[i] + v.overturned[i]; judged > 0 {
			fmt.Fprintf(&y, "  # People called %s of its %s a loop: a precision of %s.\n",
				words.Count(v.upheld[i]), words.Plural(judged, "judged alarm"), words.Share(v.upheld[i], judged))
		}
		fmt.Fprintf(&y, "  # No healthy session counted past %d. %s", healthy.highest(), v.effect(healthy, failed, now))
		if rung != now {
			y.WriteString(" " + v.effect(healthy, failed, rung))
		}
		fmt.Fprintf(&y, "\n  %s: %s\n", rule.Name, ladder(rule.Rungs, rung-now, rule.Most))
	}
	if y.Len() == 0 {
		return "# No rule came near a rung, so the rungs keep their defaults.\n"
	}
	if v.successes == 0 && v.overturned == [rules.Number]int64{} {
		return "# No session is labelled as successful, so nothing shows that a rung should move.\nrules:\n" + y.String()
	}
	return "rules:\n" + y.String()
}

// choose returns the count at which a rule should first interrupt.
func (v *rungEvidence) choose(healthy, failed peaks, now int64) int64 {
	above := healthy.highest() + 1
	if above > now {
		lost := failed.reaching(now) - failed.reaching(above)
		if lost > catchesPerInterruption*healthy.reaching(now) {
			return now
		}
		return above
	}
	lower := max(healthy.highest()+margin, lowestRung)
	if v.successes >= enoughSuccesses && failed.reaching(lower) > failed.reaching(now) {
		return lower
	}
	return now
}

func (v *rungEvidence) effect(healthy, failed peaks, rung int64) string {
	text := fmt.Sprintf("At %d it interrupts %s", rung, words.Count(healthy.reaching(rung)))
	if v.failures > 0 || len(failed) > 0 {
		text += " and catches " + words.Plural(failed.reaching(rung), "failed session")
	}
	return text + "."
}

// ladder writes rungs whose block and stop have moved. A rule may have a most that it can count.
func ladder(rungs rules.Rungs, shift, most int64) string {
	moved := func(rung int64) string {
		if rung == 0 || most > 0 && rung+shift > most {
			return "off"
		}
		return fmt.Sprint(rung + shift)
	}
	lastWarning := cmp.Or(rungs.Block, rungs.Stop) + shift - 1
	fields := []string{fmt.Sprint("observe: ", min(rungs.Observe, lastWarning))}
	if rungs.Steer > lastWarning { // the default would never fire
		fields = append(fields, fmt.Sprint("steer: ", lastWarning))
	}
	if rungs.Block != 0 {
		fields = append(fields, "block: "+moved(rungs.Block))
	}
	fields = append(fields, "stop: "+moved(rungs.Stop))
	return "{" + strings.Join(fields, ", ") + "}"
}
