package coverage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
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

// Rank is greater for a worse state.
func (s State) Rank() int { return slices.Index([]State{Guarded, Partial, Unguarded}, s) }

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

// Summarize words the counts of one key.
func (c Counts) Summarize(alarm Alarm) Summary {
	s := c.Figures(alarm)
	for _, part := range Parts() {
		if lack := c.lack(part); lack.isGap() {
			s.Gaps = append(s.Gaps, lack.gap())
		}
	}
	if c.Unread > 0 {
		s.Gaps = append(s.Gaps, Gap{Part: Usage, Remedy: Usage.Remedy(), Finding: fmt.Sprintf("Usage that is not read is in %s.", some(c.Unread, "span"))})
	}
	return s
}

// Figures is Summarize without the Gaps, which take time to word.
func (c Counts) Figures(alarm Alarm) Summary {
	s := Summary{State: Guarded, Steps: c.Steps, Judged: c.Steps - c.Unjudged(), Calls: c.Calls, UnreadSpans: c.Unread}
	s.Missing.Calls = c.lack(Calls).missing
	s.Missing.Arguments = c.lack(Arguments).missing
	s.Missing.Results = c.lack(Results).missing
	s.Missing.Usage = c.lack(Usage).missing
	switch {
	case alarm.Rings(c):
		s.State = Unguarded
	case c.Unread > 0 || slices.ContainsFunc(Parts(), func(p Part) bool { return c.lack(p).isGap() }):
		s.State = Partial
	}
	return s
}

// Percent is the share of the steps that were judged. It is 100 only if all were.
func (s Summary) Percent() float64 {
	if s.Steps == 0 {
		return 100
	}
	return math.Floor(100 * float64(s.Judged) / float64(s.Steps))
}

// Compare orders the worse first.
func (s Summary) Compare(other Summary) int {
	return cmp.Or(
		cmp.Compare(other.State.Rank(), s.State.Rank()),
		cmp.Compare(other.Steps-other.Judged, s.Steps-s.Judged),
		cmp.Compare(other.Steps, s.Steps),
	)
}

// Headline says how much was judged, as a clause.
func (s Summary) Headline() string {
	return fmt.Sprintf("%d of %s could be judged", s.Judged, some(s.Steps, "step"))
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
		return lack{part: p, missing: min(c.Steps, c.withoutCalls()), of: c.Steps, unit: "step"}
	case Arguments:
		return lack{part: p, missing: min(c.Calls, c.BareCalls), of: c.Calls, unit: "call"}
	case Results:
		return lack{part: p, missing: max(0, c.Calls-c.Answered), of: c.Calls, unit: "call"}
	}
	return lack{part: p, missing: max(0, c.Steps-c.Metered), of: c.Steps, unit: "step"}
}

func (l lack) isGap() bool {
	return l.missing >= leastGap && float64(l.missing) >= leastGapShare*float64(l.of)
}

func (l lack) gap() Gap {
	name := strings.ToUpper(string(l.part[:1])) + string(l.part[1:])
	verb := "are"
	if l.part == Usage {
		verb = "is"
	}
	finding := fmt.Sprintf("%s %s missing from %d of %s. %s", name, verb, l.missing, some(l.of, l.unit), l.part.Effect())
	return Gap{Part: l.part, Finding: finding, Remedy: l.part.Remedy()}
}

// Cause returns the gap that left most of the steps unjudged.
func (c Counts) Cause() Gap {
	if c.BareSteps > c.withoutCalls() {
		return c.lack(Arguments).gap()
	}
	return c.lack(Calls).gap()
}

func some(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
