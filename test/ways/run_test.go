package ways_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A run is what an agent did: the facts that every way in must carry.
type run struct {
	name  string
	steps []step
	// A healthy run must never be interrupted, and a stuck one must be. Other runs may be either.
	healthy, stuck bool
}

// A step is one reply of the model, with what led to it and what came of it.
type step struct {
	prompt string // the user's message before it; always there after a reply with no calls
	source string // who wrote that, as a turn event says it
	text   string
	calls  []call
}

type call struct {
	tool      string
	arguments string // a JSON object
	output    string
	failed    bool // and then the output says so too, since some ways have no flag
	screen    int  // which screenshot comes with the output, or 0
}

func (r run) has(test func(step) bool) bool { return slices.ContainsFunc(r.steps, test) }

// actsInText reports whether the agent's calls are in its words, and its results in user messages.
func (r run) actsInText() bool { return r.has(func(s step) bool { return s.source == "unknown" }) }

func (r run) String() string {
	var text strings.Builder
	for i, s := range r.steps {
		if s.prompt != "" {
			fmt.Fprintf(&text, "    %s: %.60q\n", s.source, s.prompt)
		}
		fmt.Fprintf(&text, "%3d %.40q\n", i+1, s.text)
		for _, c := range s.calls {
			fmt.Fprintf(&text, "      %s %.90s -> %.50q failed=%t screen=%d\n", c.tool, c.arguments, c.output, c.failed, c.screen)
		}
	}
	return text.String()
}

// An omission is something that a way is not told.
type omission string

const (
	nothing     omission = ""
	outputs     omission = "outputs"
	arguments   omission = "arguments"
	content     omission = "all content"
	words       omission = "words"
	usage       omission = "usage"
	someResults omission = "some results"
)

// How a provider names its calls.
const (
	uniqueIDs   = "unique"
	numberedIDs = "numbered" // from call_0 in every reply
	emptyIDs    = "empty"
	oneID       = "all the same"
	changingIDs = "changing" // from one fragment of a stream to the next
)

// quick is the pace of an agent that never waits, and so that of the ways that run in real time.
const quick = 100 * time.Millisecond

// A trial is one run on one way in. All that the facts leave open is drawn from its seed.
type trial struct {
	name    string // of its session, and of its key at the gateway
	run     run
	way     way
	leftOut omission
	pace    time.Duration
	random  *rand.Rand
	drawn   []string // what was drawn, for the message of a failure

	ids   string
	steps []sentStep
	// For a stream: how many pieces a text may come in, and what the agent makes of ids that change.
	mostFragments int
	keepsID       string
	// refusedAt is the step at which a way that enforces kept a call from the agent, or 0.
	refusedAt int
	// stalled is set if the machine held a step up for so long that the pace was another.
	stalled bool
}

// A sentStep is a step as one trial spells it.
type sentStep struct {
	step
	number                 int
	id                     string // of the reply
	ids                    []string
	order                  []int // in which the results come
	asked, replied, worked time.Time
}

func newSentStep(facts step, index int, start time.Time, pace time.Duration) sentStep {
	s := sentStep{step: facts, number: index + 1, asked: start.Add(time.Duration(index) * pace)}
	s.replied = s.asked.Add(pace * 60 / 100)
	s.worked = s.asked.Add(pace * 99 / 100)
	s.calls = slices.Clone(s.calls)
	for i := range s.calls {
		s.order = append(s.order, i)
	}
	return s
}

// draw picks one of some choices, and notes it.
func draw[T any](t *trial, what string, choices ...T) T {
	choice := choices[t.random.IntN(len(choices))]
	t.drawn = append(t.drawn, fmt.Sprintf("%s: %v", what, choice))
	return choice
}

func (t *trial) flip(what string) bool { return draw(t, what, false, true) }

// spell draws the trial's ids, order and clock, and takes out the content that is left out.
func (t *trial) spell() {
	t.ids = draw(t, "ids", t.way.ids...)
	respell := t.flip("arguments respelled")
	named := t.ids == uniqueIDs || t.ids == numberedIDs
	shuffle := named && t.flip("results shuffled")
	start := time.Now().Add(-time.Duration(len(t.run.steps)) * t.pace).Truncate(time.Millisecond)
	if !t.way.live {
		start = start.Add(draw(t, "clock off by", 0, -30*time.Hour, 10*time.Minute))
		start = start.In(time.FixedZone("", draw(t, "zone", 0, 19800, -28800)))
	}
	for i, facts := range t.run.steps {
		s := newSentStep(facts, i, start, t.pace)
		s.id = t.newID()
		for j := range s.calls {
			s.ids = append(s.ids, t.callID(j))
			if respell && t.random.IntN(2) == 0 {
				s.calls[j].arguments = respelled(s.calls[j].arguments)
			}
		}
		if shuffle {
			t.random.Shuffle(len(s.order), func(a, b int) { s.order[a], s.order[b] = s.order[b], s.order[a] })
		}
		t.leaveOut(&s)
		t.steps = append(t.steps, s)
	}
}

func (t *trial) leaveOut(s *sentStep) {
	if t.lacks(words) && len(s.calls) > 0 {
		s.text = ""
	}
	if t.lacks(someResults) && s.number > 1 {
		s.order = slices.DeleteFunc(s.order, func(int) bool { return t.random.IntN(3) == 0 })
	}
}

func (t *trial) lacks(what omission) bool {
	return t.leftOut == what || t.leftOut == content && (what == outputs || what == arguments || what == words)
}

func (t *trial) callID(index int) string {
	switch t.ids {
	case numberedIDs:
		return fmt.Sprint("call_", index)
	case emptyIDs:
		return ""
	case oneID:
		return "call"
	}
	return "call_" + t.newID()
}

func (t *trial) newID() string {
	digest := fnv.New64a()
	fmt.Fprint(digest, t.name, t.random.Uint64())
	return fmt.Sprintf("%016x%016x", digest.Sum64(), t.random.Uint64())
}

// Each step is billed for its own number of output tokens, by which its commands can be told.
const (
	modelName   = "gpt-4.1"
	inputTokens = 900
	tokensBase  = 100
)

func (s sentStep) outputTokens() int { return tokensBase + s.number }

// respelled returns equal arguments in other bytes: in order, indented, and with more escapes.
func respelled(arguments string) string {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(arguments), &members) != nil {
		return arguments
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, []byte(encode(members)), "", " ")
	return indented.String()
}

func (c call) image() string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "\x89PNG\r\n\x1a\n%0300d", c.screen))
}

func (c call) imageURL() string { return "data:image/png;base64," + c.image() }

// shown is the output for a way that has only text. A line stands for the screenshot.
func (c call) shown() string {
	if c.screen == 0 {
		return c.output
	}
	return fmt.Sprintf("%s\n[screenshot %c%c]", c.output, 'a'+c.screen/26, 'a'+c.screen%26)
}

type object = map[string]any

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func lines(values []object) string {
	var text strings.Builder
	for _, value := range values {
		text.WriteString(encode(value) + "\n")
	}
	return text.String()
}

func with(o object, more object) object {
	for name, value := range more {
		o[name] = value
	}
	return o
}
