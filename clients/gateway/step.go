package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxArguments is the size past which a call is sent as a digest.
const maxArguments = 128 << 10

// A verdict says which of a reply's calls the agent does not get.
type verdict struct {
	// withheld and messages have an element for each call. The message is for the model.
	withheld []bool
	messages []string
	stop     *events.Command
}

// reportStep settles the charge and emits the reply's events. If the step could draw a command,
// it waits for the answer, so that even the quickest agent cannot outrun an observe.
func (r *run) reportStep(a *ask, used *events.Event) {
	x := r.x
	if r.aside && len(a.reply.Calls) == 0 || !a.succeeded() { // nobody runs the calls of a reply that broke off
		r.flush()
		x.g.ledger.Settle(a.charge, used)
		return
	}
	r.owesFinal = false
	words := r.wordEvents(a)
	calls := r.callEvents(a)
	step := slices.Concat([]*events.Event{used}, words, calls)
	suspect := r.suspect()
	wary := r.noteStep(a, used) && x.settings.Enforce
	// A final turn's usage is not answered with the stop, and no other answer to it matters.
	needed := (suspect || wary) && (x.stop == nil || len(step) > 1)

	var awaited []*events.Event
	if needed {
		awaited = step[len(step)-max(1, len(calls)):]
		time.Sleep(time.Until(r.notBefore))
	}
	for _, e := range awaited {
		e.Await = true
	}
	r.flush()
	x.g.ledger.Settle(a.charge, used)
	for _, e := range step[1:] {
		x.g.emit(e)
	}
	if !needed {
		return
	}
	answers := r.await(x.config.AwaitTimeout, awaited...)
	if slices.Contains(answers, nil) {
		r.memory.mu.Lock()
		r.memory.doubtful = true
		r.memory.mu.Unlock()
	}
	if a.passedCall || len(calls) == 0 {
		return
	}

	a.verdict.stop = cmp.Or(x.stop, r.stopInForce())
	a.verdict.messages = make([]string, len(calls))
	for i, answer := range answers {
		switch {
		case a.verdict.stop != nil:
			r.withhold(a, calls[i], i, "This call was not run. "+a.verdict.stop.Message)
		case answer != nil && answer.Action == events.Block:
			r.withhold(a, calls[i], i, answer.Message)
		}
	}
}

func (r *run) withhold(a *ask, call *events.Event, index int, message string) {
	a.verdict.withheld[index] = true
	a.verdict.messages[index] = message
	r.x.g.metrics.withheld.Inc()
	if call.CallID != "" {
		result := r.x.event(events.ToolResult, call.ID+"-blocked")
		result.CallID = call.CallID
		result.Status = events.Blocked
		r.x.g.emit(result)
	}
}

// mentionLater has the model told, with the results of a reply's other calls, of those that
// were withheld from it.
func (r *run) mentionLater(a *ask) {
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, call := range a.reply.Calls {
		if a.verdict.withheld[i] {
			arguments := events.Canonical(nil, call.Arguments)
			m.mentions = append(m.mentions, fmt.Sprintf("In your last step you also called %s with %.200s. %s", call.Tool, arguments, a.verdict.messages[i]))
		}
	}
}

func (r *run) wordEvents(a *ask) []*events.Event {
	var words []*events.Event
	if a.reply.Compacted {
		words = append(words, r.x.event(events.Compaction, a.id+"-compaction"))
	}
	if a.reply.HasText() && !r.retry {
		e := r.x.event(events.Text, a.id+"-text")
		e.Step = events.Step(a.id)
		e.Text, _ = jsontext.AppendQuote(nil, a.reply.Text) // invalid UTF-8 becomes U+FFFD
		e.Conceal()
		words = append(words, e)
	}
	return words
}

func (r *run) callEvents(a *ask) []*events.Event {
	var calls []*events.Event
	for i, call := range a.reply.Calls {
		e := r.x.event(events.ToolCall, a.id+"-"+strconv.Itoa(i))
		e.Step = events.Step(a.id)
		e.Tool = identifier(cmp.Or(call.Tool, "unnamed"))
		e.CallID = identifier(call.ID)
		e.Arguments = call.Arguments
		if len(call.Arguments) > maxArguments {
			digest := events.Fingerprint(e.Tool, events.Canonical(nil, call.Arguments))
			e.LoopKey, _ = jsontext.AppendQuote(nil, "sha256:"+digest)
			e.Arguments = nil
		} else if call.Arguments.Kind() != '"' { // as text, no depth of nesting can spoil the event
			e.Arguments, _ = jsontext.AppendQuote(nil, call.Arguments)
		}
		if len(call.Arguments) == 0 {
			e.Arguments = nil
		}
		calls = append(calls, e)
	}
	return calls
}

// noteStep remembers a step, and reports whether it could draw an observe: it repeats a call,
// follows an error, or comes near a cap.
func (r *run) noteStep(a *ask, used *events.Event) bool {
	x := r.x
	calls := a.reply.Calls
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.step = used.Step
	m.answered = false
	m.issued = nil
	for _, call := range calls {
		m.issued = append(m.issued, xxhash.Sum64String(call.ID))
	}
	if len(calls) > 0 && unique(calls[0]) {
		x.link(callLink, calls[0].ID, link{identity: r.identity})
	}
	m.doubtful = false
	repeats := m.noteCalls(calls)

	charge := x.settings.Charge(used)
	m.steps++
	m.cost = events.Sum(m.cost, charge.Cost)
	m.tokens = events.Sum(m.tokens, charge.Tokens)
	limits := x.settings
	nearCap := near(m.steps, 1, limits.MaxSteps) || near(m.cost, charge.Cost, limits.MaxCost) || near(m.tokens, charge.Tokens, limits.MaxTotalTokens)
	return repeats || r.failing && len(calls) > 0 || nearCap
}

// near reports whether a total would reach its limit with a step of up to twice the last.
func near[T ~int64](total, last, limit T) bool {
	return limit > 0 && events.Sum(total, events.Sum(last, last)) >= limit
}

// noteCalls reports whether any of a step's calls was made by an earlier step of the turn.
func (m *agentMemory) noteCalls(calls []provider.ToolCall) (repeats bool) {
	earlier := slices.Clone(m.calls)
	for _, call := range calls {
		hash := xxhash.Sum64String(call.Tool) ^ xxhash.Sum64(events.Canonical(nil, call.Arguments))
		repeats = repeats || slices.Contains(earlier, hash)
		m.calls, _ = remember(m.calls, hash)
	}
	return repeats
}
