package replay

import (
	"maps"
	"regexp"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
)

// Only a field that looks incidental can be noise. Equal results alone prove little:
// writing any content to one file gives the same "saved".
var (
	incidentalName = regexp.MustCompile(`(?i)^(?:description|reason(?:ing)?|thoughts?|explanation|rationale|justification|nonce|attempt|retry|ts|time|now|` +
		`(?:.*_)?(?:timeout|timestamp)(?:_?(?:ms|s|seconds))?|(?:x[-_])?(?:request|req|trace|correlation|span|call|idempotency)[-_]?(?:id|key))$`)
	generatedValue = regexp.MustCompile(`(?i)^"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d.*)"$`)
	subjectName    = regexp.MustCompile(`(?i)id$`)
)

const (
	trailTools   = 16 // per session
	trailAgents  = 64
	toolFields   = 32
	longestField = 64
	// A wait is at least waitCalls equal, successful calls that are paced or end in news.
	waitCalls  = 3
	waitMillis = 10_000
)

// evidence is what a history says about its tools, and about each session's needs.
type evidence struct {
	trails   *table[trail]
	tools    map[string]*toolEvidence
	outcomes events.Outcomes
	outages  outages
	// unenforced is the default policy in shadow mode, for each session's probe.
	unenforced *policy.Policy
}

type toolEvidence struct {
	calls, waiting, waits, longest int64
	fields                         map[string]fieldEvidence
	looped                         bool // by a person's verdict
}

// polls wants most calls to be waiting, so that a shell that sometimes polls is not exempted.
func (t *toolEvidence) polls() bool { return t.waits > 0 && 2*t.waiting >= t.calls && !t.looped }

// note keeps a tool that has truly looped from being exempted.
func (v *evidence) note(f *session.Finding) {
	if tool := v.tools[f.Tool]; tool != nil && f.Loop {
		tool.looped = true
	}
}

// fieldEvidence counts the calls that differed from the last in incidental fields alone.
type fieldEvidence struct{ changed, same int64 }

func (f fieldEvidence) noise() bool { return f.changed >= 3 && 10*f.same >= 8*f.changed }

// trail is one session's part.
type trail struct {
	MostSteps int64
	TurnSteps map[string]int64 // by agent
	Calls     []lastCall       // by tool
	Looping   []string         // the tools of calls that a loop rule refused
}

type lastCall struct {
	Agent, Tool, CallID string
	Essence             uint64            // of the fields that are not incidental
	Incidental          map[string]uint64 // the other fields' values
	Changed             []string          // since the call before, if its essence was equal
	Repeat              bool
	Outcome             uint64
	At                  int64
	wait
}

// A wait is equal, successful calls in a row.
type wait struct {
	// Run is how many they are, of which Counted are already counted as waiting.
	Run, Counted int64
	First        int64 // when the first was made
}

func newEvidence(log hclog.Logger) *evidence {
	unenforced, err := policy.Parse("", "enforce: false")
	if err != nil {
		panic(err)
	}
	return &evidence{trails: newTable[trail](log), tools: map[string]*toolEvidence{}, unenforced: unenforced}
}

func (v *evidence) add(key []byte, e *events.Event, out *session.Output) error {
	v.outages.add(e, out)
	t, _, err := v.trails.edit(key, eventBytes)
	if err != nil {
		return err
	}
	if t.TurnSteps == nil || len(t.TurnSteps) > trailAgents {
		t.TurnSteps = map[string]int64{"": t.TurnSteps[""]}
	}
	if out.NewStep {
		t.TurnSteps[e.AgentID]++
		t.MostSteps = max(t.MostSteps, t.TurnSteps[e.AgentID])
	}
	for i := range out.Commands {
		c := &out.Commands[i]
		looping := refusesCall(c) || refuses(c) && c.Reason == events.Operator
		if looping && len(t.Looping) < trailTools && !slices.Contains(t.Looping, c.Tool) {
			t.Looping = append(t.Looping, c.Tool)
		}
	}
	switch {
	case e.Type == events.Turn && e.Source.Fresh():
		delete(t.TurnSteps, e.AgentID)
	case e.Type == events.ToolCall && len(e.Arguments) > 0:
		v.call(t, e)
	case e.Type == events.ToolResult:
		if i := slices.IndexFunc(t.Calls, func(c lastCall) bool { return c.CallID == e.CallID }); i >= 0 {
			v.result(&t.Calls[i], e)
		}
	}
	return nil
}

// waited reports whether all that looked like loops in a session were polls.
func (v *evidence) waited(t *trail) bool {
	return t.Looping != nil && !slices.ContainsFunc(t.Looping, func(name string) bool { return v.tools[name] == nil || !v.tools[name].polls() })
}

func (v *evidence) call(t *trail, e *events.Event) {
	if v.tools[e.Tool] == nil {
		if len(v.tools) >= maxTools {
			return
		}
		v.tools[e.Tool] = &toolEvidence{fields: map[string]fieldEvidence{}}
	}
	v.tools[e.Tool].calls++
	next := lastCall{Agent: e.AgentID, Tool: e.Tool, CallID: e.CallID, At: e.Time.UnixMilli()}
	next.Essence, next.Incidental = splitArguments(e.Arguments)
	if i := slices.IndexFunc(t.Calls, func(c lastCall) bool { return c.Tool == e.Tool && c.Agent == e.AgentID }); i >= 0 {
		if last := t.Calls[i]; last.Essence == next.Essence {
			next.Repeat = true
			next.Outcome = last.Outcome
			next.wait = last.wait
			for name, value := range next.Incidental {
				if last.Incidental[name] != value {
					next.Changed = append(next.Changed, name)
				}
			}
		}
		t.Calls = slices.Delete(t.Calls, i, i+1)
	}
	t.Calls = append(t.Calls[max(0, len(t.Calls)-trailTools+1):], next)
}

func splitArguments(arguments jsontext.Value) (essence uint64, incidental map[string]uint64) {
	canonical := events.Canonical(nil, arguments)
	var fields map[string]jsontext.Value
	if json.Unmarshal(canonical, &fields, verbatim()) != nil {
		return xxhash.Sum64(canonical), nil
	}
	var rest []byte
	incidental = map[string]uint64{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := fields[name]
		looksIncidental := incidentalName.MatchString(name) || generatedValue.Match(value) && !subjectName.MatchString(name)
		if looksIncidental && len(name) <= longestField && len(incidental) < toolFields {
			incidental[name] = xxhash.Sum64(value)
		} else {
			rest = append(append(rest, name...), value...)
		}
	}
	if rest == nil { // without them, all its calls would look alike
		return xxhash.Sum64(canonical), nil
	}
	return xxhash.Sum64(rest), incidental
}

func (v *evidence) result(c *lastCall, e *events.Event) {
	outcome := v.outcomes.Hash(e)
	if e.Status == events.Blocked || outcome == events.NoOutput {
		return
	}
	tool := v.tools[c.Tool]
	same := c.Repeat && outcome == c.Outcome
	if c.Outcome != events.NoOutput {
		tool.noteChanges(c.Changed, same)
	}
	c.CallID = ""
	c.Outcome = outcome
	if e.Status != events.OK {
		c.wait = wait{}
		return
	}
	c.Run++
	if c.Run == 1 {
		c.First = c.At
	}
	paced := c.At-c.First >= (c.Run-1)*waitMillis
	if c.Run >= waitCalls && (paced || !same) {
		tool.noteWait(&c.wait)
	}
	if !same { // news ends a wait
		c.wait = wait{Run: 1, First: c.At}
	}
}

func (t *toolEvidence) noteChanges(fields []string, sameOutcome bool) {
	for _, name := range fields {
		f, known := t.fields[name]
		if !known && len(t.fields) >= toolFields {
			continue
		}
		f.changed++
		if sameOutcome {
			f.same++
		}
		t.fields[name] = f
	}
}

func (t *toolEvidence) noteWait(w *wait) {
	if w.Counted == 0 {
		t.waits++
	}
	t.waiting += w.Run - w.Counted
	t.longest = max(t.longest, w.Run)
	w.Counted = w.Run
}
