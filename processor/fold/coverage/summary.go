package coverage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/processor/words"
)

// Part is something that a runtime reports.
type Part string

const (
	Calls     Part = "calls"
	Arguments Part = "arguments"
	Results   Part = "results"
	Usage     Part = "usage"
)

// Parts lists them, the most needed first.
func Parts() []Part { return []Part{Calls, Arguments, Results, Usage} }

// Effect says what is lost without the part.
func (p Part) Effect() string {
	switch p {
	case Calls:
		return "Only the caps can end a loop in these steps."
	case Arguments:
		return "A call without arguments is never taken for a repeat."
	case Results:
		return "Repeats are still caught, but not a loop of varied calls, and a repeat that makes progress may be blocked."
	}
	return "Budgets and cost caps go by an estimate, or by nothing."
}

// Remedy says how to get the part reported.
func (p Part) Remedy() string {
	switch p {
	case Calls:
		return "Send a tool_call or text event for each reply, and a turn for each prompt. " +
			"With traces, turn on the capture of content. With hooks, check that their folder can be written."
	case Arguments:
		return "Send arguments or a loop_key with each call. With traces, turn on the capture of content."
	case Results:
		return "Send a tool_result with the call's call_id and its output or output_hash."
	}
	return "Send each reply's usage as the provider gave it. With traces, use the gen_ai.usage attributes."
}

// State is the worst that can be said of some traffic.
type State string

const (
	// Unguarded traffic has runs that go on and cannot be judged.
	Unguarded State = "unguarded"
	// Partial traffic has a Gap.
	Partial State = "partial"
	Guarded State = "guarded"
)

// Words is the state for people.
func (s State) Words() string {
	if s == Partial {
		return "partly guarded"
	}
	return string(s)
}

// rank is greater for a worse state.
func (s State) rank() int { return slices.Index([]State{Guarded, Partial, Unguarded}, s) }

// Summary is Counts as an operator reads them.
type Summary struct {
	State  State `json:"state"`
	Steps  int64 `json:"steps"`
	Judged int64 `json:"judged_steps"`
	Calls  int64 `json:"tool_calls"`
	// Missing counts steps without calls or usage, and calls without arguments or results.
	Missing struct {
		Calls     int64 `json:"calls"`
		Arguments int64 `json:"arguments"`
		Results   int64 `json:"results"`
		Usage     int64 `json:"usage"`
	} `json:"missing"`
	UnreadSpans int64 `json:"unread_spans"`
	// Gaps are the parts that are missing often enough to be worth mending.
	Gaps []Gap `json:"gaps"`
}

// A Gap is a part that is missing, in words.
type Gap struct {
	Part    Part   `json:"part"`
	Finding string `json:"finding"`
	Remedy  string `json:"remedy"`
}

// Some results and usage are always on their way, and some runs are cut off. Less than this is no gap.
const (
	leastGap      = 3
	leastGapShare = 0.1
)

// Summarize words the counts of one key. It is unguarded if an Alarm rings for all or some of them.
func (c Counts) Summarize(unguarded bool) Summary {
	s := c.Figures(unguarded)
	for _, part := range Parts() {
		if c.hasGap(part) || unguarded && part == c.cause() {
			s.Gaps = append(s.Gaps, c.lack(part).gap())
		}
	}
	if c.Unread > 0 {
		s.Gaps = append(s.Gaps, Gap{Part: Usage, Remedy: Usage.Remedy(), Finding: fmt.Sprintf("Usage that is not read is in %s.", words.Plural(c.Unread, "span"))})
	}
	return s
}

// Figures is Summarize without the Gaps, which take time to word.
func (c Counts) Figures(unguarded bool) Summary {
	// A step may have begun before the period, and been found lacking within it.
	steps := max(c.Steps, c.Unjudged())
	s := Summary{State: Guarded, Steps: steps, Judged: steps - c.Unjudged(), Calls: c.Calls, UnreadSpans: c.Unread}
	s.Missing.Calls = c.lack(Calls).missing
	s.Missing.Arguments = c.lack(Arguments).missing
	s.Missing.Results = c.lack(Results).missing
	s.Missing.Usage = c.lack(Usage).missing
	switch {
	case unguarded:
		s.State = Unguarded
	case c.Unread > 0 || slices.ContainsFunc(Parts(), c.hasGap):
		s.State = Partial
	}
	return s
}

// Whole reports whether nothing at all is missing.
func (s Summary) Whole() bool { return s.Missing == (Summary{}).Missing && s.UnreadSpans == 0 }

// Percent is the share of the steps that were judged. It is 100 only if all were.
func (s Summary) Percent() float64 {
	if s.Steps == 0 {
		return 100
	}
	return math.Floor(100 * float64(s.Judged) / float64(s.Steps))
}

// Key is the summary of one key's traffic.
type Key struct {
	Tenant string `json:"tenant"`
	KeyID  string `json:"key_id"`
	Summary
}

// Compare orders the worse first.
func (k Key) Compare(other Key) int {
	order := cmp.Or(
		cmp.Compare(other.State.rank(), k.State.rank()),
		cmp.Compare(other.Steps-other.Judged, k.Steps-k.Judged),
		cmp.Compare(other.Steps, k.Steps),
	)
	if order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(k.Tenant, other.Tenant), cmp.Compare(k.KeyID, other.KeyID))
}

// Headline names the key, and says how much was judged.
func (k Key) Headline() string {
	return fmt.Sprintf("Key %s of tenant %s is %s: %s of %s could be judged.",
		k.KeyID, k.Tenant, k.State.Words(), words.Count(k.Judged), words.Plural(k.Steps, "step"))
}

// A lack is how often one part is missing.
type lack struct {
	part        Part
	missing, of int64
	unit        string
}

func (c Counts) lack(p Part) lack {
	switch p {
	case Calls:
		return lack{part: p, missing: c.withoutCalls(), of: max(c.Steps, c.Unjudged()), unit: "step"}
	case Arguments:
		return lack{part: p, missing: c.BareCalls, of: c.Calls, unit: "call"}
	case Results:
		return lack{part: p, missing: max(0, c.Calls-c.Answered), of: c.Calls, unit: "call"}
	}
	return lack{part: p, missing: max(0, c.Steps-c.Metered), of: c.Steps, unit: "step"}
}

func (c Counts) hasGap(p Part) bool {
	l := c.lack(p)
	often := float64(l.missing) >= leastGapShare*float64(l.of)
	hidesARun := c.Unguarded > 0 && p == c.cause()
	return l.missing >= leastGap && (often || hidesARun)
}

func (l lack) gap() Gap {
	name := strings.ToUpper(string(l.part[:1])) + string(l.part[1:])
	verb := "are"
	if l.part == Usage {
		verb = "is"
	}
	finding := fmt.Sprintf("%s %s missing from %s of %s. %s", name, verb, words.Count(l.missing), words.Plural(l.of, l.unit), l.part.Effect())
	return Gap{Part: l.part, Finding: finding, Remedy: l.part.Remedy()}
}

// Cause returns the gap that left most of the steps unjudged.
func (c Counts) Cause() Gap { return c.lack(c.cause()).gap() }

func (c Counts) cause() Part {
	if c.BareSteps > c.withoutCalls() {
		return Arguments
	}
	return Calls
}
