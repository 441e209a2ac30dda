package spans

import (
	"slices"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// A toolCall may be quoted by the span of the model that asked for it, and run under a span of its own.
type toolCall struct {
	call
	tool uint64
	// arguments and id are 0 if no span has told them.
	arguments uint64
	id        uint64
	// idStyle is equal for the ids of one maker.
	idStyle byte
	// awaited is the id under which the fold waits for the result. It is empty once that has come.
	awaited string
	// leadsStep is set if the call began a step that no model call has claimed.
	leadsStep bool
}

func toolCallOf(e *events.Event) toolCall {
	c := toolCall{call: callOf(e), tool: hashOf(e.Tool), id: callIDOf(e), idStyle: styleOf(e.CallID)}
	c.awaited = strings.Clone(e.CallID) // a worker's decoder only borrows it
	switch {
	case len(e.LoopKey) > 0:
		c.arguments = xxhash.Sum64(e.LoopKey)
	case len(e.Arguments) > 0:
		c.arguments = xxhash.Sum64(events.Canonical(nil, e.Arguments))
	}
	if e.Span.Quoted { // it was asked for as the model's span ended
		c.start = c.end
	}
	return c
}

// callIDOf is 0 for an id that was made up from the span's.
func callIDOf(e *events.Event) uint64 {
	if strings.HasPrefix(e.CallID, e.Span.ID) {
		return 0
	}
	return hashOf(e.CallID)
}

// styleOf hashes the letters with which an id begins, such as call or toolu.
func styleOf(id string) byte {
	rest := strings.TrimLeftFunc(id, unicode.IsLetter)
	return byte(hashOf(id[:len(id)-len(rest)]))
}

func (m *Memory) admitCall(e *events.Event) bool {
	c := toolCallOf(e)
	seen := c.descriptions[0]
	if model := m.modelOf(e.Span); model != nil {
		c.step = model.step
	}
	if known := m.sameToolCall(&c); known != nil {
		if !seen.quoted && !known.hasSort(seen) {
			known.start = c.start
			known.end = c.end
		}
		if known.id == 0 {
			known.id = c.id
			known.idStyle = c.idStyle
		}
		known.add(seen)
		return false
	}
	if !seen.quoted {
		m.placeInStep(&c)
	}
	e.Step = c.step
	m.tools = append(m.tools, c)
	return true
}

func (c *toolCall) hasSort(s description) bool {
	return c.has(s, func(description) bool { return true })
}

// A likeness is how sure it is that two descriptions are of one call.
type likeness int

const (
	unlike likeness = iota
	likeByPlace
	likeByArguments
	likeByID
	likeByBoth
)

func (m *Memory) sameToolCall(c *toolCall) *toolCall {
	var best *toolCall
	most := unlike
	for i := range m.tools {
		known := &m.tools[i]
		like := m.likeness(known, c)
		asLikeAndNearer := like == most && like != unlike && known.distance(&c.call) < best.distance(&c.call)
		if like > most || asLikeAndNearer {
			best = known
			most = like
		}
	}
	return best
}

func (m *Memory) likeness(known, c *toolCall) likeness {
	seen := c.descriptions[0]
	if known.tool != c.tool || known.hasSpan(seen) {
		return unlike
	}
	bothHaveIDs := known.id != 0 && c.id != 0
	sameID := bothHaveIDs && known.id == c.id
	sameArguments := known.arguments != 0 && known.arguments == c.arguments
	otherArguments := known.arguments != 0 && c.arguments != 0 && !sameArguments
	like := likeByPlace
	switch {
	case sameID && sameArguments:
		like = likeByBoth
	case sameID:
		like = likeByID
	case sameArguments:
		like = likeByArguments
	}
	var same bool
	switch {
	case bothHaveIDs && !sameID:
		same = !known.hasSort(seen) && !otherArguments && m.hasTwoIDs(known, c)
	case !known.hasSort(seen): // one quotes it and the other ran it, perhaps with respelled arguments
		same = like > likeByPlace || m.askedBy(known, c) != nil
	case seen.quoted: // by two instrumentations of one model call
		same = like > likeByPlace && m.quotedBy(known, c.step)
	default:
		// Some providers give every call one id, so one instrumentation's spans need more than that.
		sentTwice := like == likeByBoth && known.coincides(&c.call)
		twin := !known.hasSource(seen) && (sameID || known.coincides(&c.call))
		same = sentTwice || twin || known.nests(seen)
	}
	if !same {
		return unlike
	}
	return like
}

// askedBy takes a call that is quoted and one that ran, in either order. It returns the model call
// that quotes the one, if the other ran just after it, and else nil.
func (m *Memory) askedBy(a, b *toolCall) *modelCall {
	quoted, ran := a, b
	if b.descriptions[0].quoted {
		quoted, ran = b, a
	}
	if model := m.modelBefore(&ran.call); model != nil && model.step == quoted.step {
		return model
	}
	return nil
}

// hasTwoIDs reports whether a framework has made up one id for the model's span and another for the
// tool's. Ids of one maker may as well be of two equal calls, between which spans are still missing,
// unless there was no time for another model call.
func (m *Memory) hasTwoIDs(a, b *toolCall) bool {
	model := m.askedBy(a, b)
	return model != nil && (a.idStyle != b.idStyle || a.distance(&b.call) < model.end-model.start)
}

// quotedBy reports whether the model call of a step has quoted a call.
func (m *Memory) quotedBy(c *toolCall, step events.Step) bool {
	for i := range m.models {
		model := &m.models[i]
		if model.step != step {
			continue
		}
		if c.has(description{quoted: true}, func(s description) bool { return model.hasSpan(description{span: s.span}) }) {
			return true
		}
	}
	return false
}

// placeInStep finds the step of a call that no model's span quotes. It is that of the model call
// before it, unless the same call has already run there and ended: then a model's span is missing.
func (m *Memory) placeInStep(c *toolCall) {
	model := m.modelBefore(&c.call)
	var previous *toolCall
	for i := range m.tools {
		known := &m.tools[i]
		sinceModel := model == nil || known.start >= model.start
		precedes := known.agent == c.agent && known.start <= c.start
		latestSoFar := previous == nil || known.start >= previous.start
		if precedes && sinceModel && latestSoFar {
			previous = known
		}
	}
	switch {
	case previous == nil && model != nil:
		c.step = model.step
	case previous != nil && previous.overlaps(&c.call):
		c.step = previous.step
	case previous != nil && model != nil && !m.ranIn(previous.step, c):
		c.step = previous.step
	default:
		c.leadsStep = true
	}
}

func (m *Memory) ranIn(step events.Step, c *toolCall) bool {
	for i := range m.tools {
		known := &m.tools[i]
		if known.step == step && known.tool == c.tool && known.arguments == c.arguments && c.arguments != 0 {
			return true
		}
	}
	return false
}

func (m *Memory) admitResult(e *events.Event) bool {
	seen := descriptionOf(e.Span)
	if e.Span.ForParent { // a span ends before its parent, so the parent's result is still to come
		m.failures = push(m.failures, seen.parent, keepFailures)
		return false
	}
	c := m.callAnsweredBy(e)
	if c == nil || c.awaited == "" {
		return false
	}
	if i := slices.Index(m.failures, seen.span); i >= 0 {
		m.failures = slices.Delete(m.failures, i, i+1)
		e.Status = events.Failed
	}
	e.CallID = c.awaited
	c.awaited = ""
	return true
}

func (m *Memory) callAnsweredBy(e *events.Event) *toolCall {
	if e.Span.Quoted {
		return m.callOfQuotedResult(e)
	}
	seen := descriptionOf(e.Span)
	for i := range m.tools {
		if m.tools[i].hasSpan(seen) {
			return &m.tools[i]
		}
	}
	return nil
}

// callOfQuotedResult finds the latest step with a call that fits, as ids may be reused, and there
// the first that has no result. A result with no id can only answer the model call before it.
func (m *Memory) callOfQuotedResult(e *events.Event) (found *toolCall) {
	result := callOf(e)
	id := callIDOf(e)
	previous := m.modelBefore(&result)
	for i := range m.tools {
		c := &m.tools[i]
		fits := c.id == id
		if id == 0 {
			fits = previous != nil && c.step == previous.step && (e.Tool == "" || c.tool == hashOf(e.Tool))
		}
		if !fits || c.start > result.start {
			continue
		}
		nextInStep := found != nil && c.step == found.step && found.awaited == ""
		inLaterStep := found != nil && c.step != found.step && c.start >= found.start
		if found == nil || nextInStep || inLaterStep {
			found = c
		}
	}
	return found
}

func (c *toolCall) size() int { return c.call.size() + 28 + len(c.awaited) }

func (c *toolCall) walk(coder *codec.Codec) {
	c.walkVersion2(coder)
	coder.Byte(&c.idStyle)
}

func (c *toolCall) walkVersion2(coder *codec.Codec) {
	c.call.walk(coder)
	coder.Hashes(&c.tool, &c.arguments, &c.id)
	codec.String(coder, &c.awaited)
	coder.Bools(&c.leadsStep)
}
