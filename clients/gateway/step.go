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
	// cause is the message of the first call that a command refused.
	cause string
	calls []*events.Event
}

// reportStep settles the charge and emits the reply's events. If the step could draw a command,
// it waits for the answer, so that even the quickest agent cannot outrun an observe.
func (r *run) reportStep(a *ask, used *events.Event) {
	x := r.x
	if r.aside && len(a.reply.Calls) == 0 || !a.succeeded() { // nobody runs the calls of a reply that broke off
		r.flush()
		a.pay(used)
		return
	}
	r.owesFinal = false
	words := r.wordEvents(a)
	calls := r.callEvents(a)
	step := slices.Concat([]*events.Event{used}, words, r.servedEvents(a), calls)
	a.verdict.calls = calls
	a.verdict.messages = make([]string, len(calls))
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
	x.g.emitter.Together(func() {
		r.flush()
		a.pay(used)
		for _, e := range step[1:] {
			x.g.emit(e)
		}
	})
	if !needed {
		return
	}
	answers := r.await(x.config.AwaitTimeout, awaited...)
	if slices.Contains(answers, nil) {
		r.memory.mu.Lock()
		r.memory.mayBeBlocked = true
		r.memory.mu.Unlock()
	}
	if a.passedCall || len(calls) == 0 || !a.reply.CanWithhold(x.request) {
		return
	}

	a.verdict.stop = cmp.Or(x.stop, r.stopInForce())
	for i, answer := range answers {
		switch {
		case a.verdict.stop != nil:
			r.withhold(a, i, "This call was not run. "+a.verdict.stop.Message)
		case answer != nil && answer.Action == events.Block:
			r.withhold(a, i, answer.Message)
		}
	}
	if slices.Contains(a.verdict.withheld, true) && !a.reply.CanDrop(a.verdict.withheld) {
		r.withholdRest(a, "This call was not run, because another call of the same step was refused. Make it again if you still need it.")
	}
}

func (r *run) withhold(a *ask, index int, message string) {
	a.verdict.withheld[index] = true
	a.verdict.messages[index] = message
	a.verdict.cause = cmp.Or(a.verdict.cause, message)
	r.x.g.metrics.withheld.Inc()
	call := a.verdict.calls[index]
	result := r.x.event(events.ToolResult, call.ID+"-blocked")
	result.CallID = call.CallID
	result.Status = events.Blocked
	r.x.g.emit(result)

	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.issued = slices.DeleteFunc(m.issued, func(c issuedCall) bool { return c.label == call.CallID })
}

// withholdRest withholds the calls that no command refused.
func (r *run) withholdRest(a *ask, message string) {
	for i, withheld := range a.verdict.withheld {
		if !withheld {
			r.withhold(a, i, message)
		}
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
	failedToAnswer := a.reply.Empty() && !r.x.probe()
	if (a.reply.HasText() || failedToAnswer) && !r.retry {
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
	for i, label := range labels(a.reply.Calls) {
		calls = append(calls, r.callEvent(a, strconv.Itoa(i), label, a.reply.Calls[i]))
	}
	return calls
}

// servedEvents reports the calls that the provider ran. They cannot be withheld, but a run that
// keeps repeating one reaches the stop.
func (r *run) servedEvents(a *ask) []*events.Event {
	var served []*events.Event
	for i, call := range a.reply.Served {
		if call.ID != "" { // or it could not be told what became of it
			served = append(served, r.callEvent(a, "served-"+strconv.Itoa(i), identifier(call.ID), call))
		}
	}
	for i, result := range a.reply.ServedResults {
		result.CallID = identifier(cmp.Or(result.CallID, unpaired))
		served = append(served, r.resultEvent(a.id+"-result-"+strconv.Itoa(i), result))
		r.fruitless = r.fruitless || result.Failed
	}
	return served
}

func (r *run) callEvent(a *ask, suffix, label string, call provider.ToolCall) *events.Event {
	e := r.x.event(events.ToolCall, a.id+"-"+suffix)
	e.Step = events.Step(a.id)
	e.Tool = identifier(cmp.Or(call.Tool, "unnamed"))
	e.CallID = label
	switch {
	case len(call.Arguments) == 0:
	case len(call.Arguments) > maxArguments:
		digest := events.Fingerprint(e.Tool, events.Canonical(nil, call.Arguments))
		e.LoopKey, _ = jsontext.AppendQuote(nil, "sha256:"+digest)
	case call.Arguments.Kind() == '"':
		e.Arguments = call.Arguments
	default: // as text, no depth of nesting can spoil the event
		e.Arguments, _ = jsontext.AppendQuote(nil, call.Arguments)
	}
	return e
}

func (r *run) resultEvent(id string, result provider.ToolResult) *events.Event {
	e := r.x.event(events.ToolResult, id)
	e.CallID = result.CallID
	e.Status = result.Event().Status
	e.Output = result.Output
	e.Conceal()
	return e
}

// noteStep remembers a step, and reports whether it could draw an observe: it repeats a call,
// follows an error or a page that came before, or comes near a cap.
func (r *run) noteStep(a *ask, used *events.Event) bool {
	x := r.x
	calls := slices.Concat(a.reply.Calls, a.reply.Served)
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.step = used.Step
	m.answered = false
	m.issued = nil
	for i, call := range a.reply.Calls[:min(len(a.reply.Calls), maxIssued)] {
		m.issued = append(m.issued, issuedCall{label: a.verdict.calls[i].CallID, digest: callDigest(call)})
	}
	if len(a.reply.Calls) > 0 && unique(calls[0]) {
		x.link(callLink, calls[0].ID, link{identity: r.identity})
	}
	m.mayBeBlocked = false
	repeats := m.noteCalls(calls)
	if len(calls) == 0 {
		m.words, m.repeatedWords = remember(m.words, xxhash.Sum64String(a.reply.Text))
	}

	charge := x.settings.Charge(used)
	m.steps++
	m.cost = events.Sum(m.cost, charge.Cost)
	m.unattendedCost = events.Sum(m.unattendedCost, charge.Cost)
	m.tokens = events.Sum(m.tokens, charge.Tokens)
	limits := x.settings
	nearCost := near(m.cost, charge.Cost, limits.MaxCost) || near(m.unattendedCost, charge.Cost, limits.MaxUnattendedCost)
	nearCap := nearCost || near(m.steps, 1, limits.MaxSteps) || near(m.tokens, charge.Tokens, limits.MaxTotalTokens)
	return repeats || r.fruitless && len(calls) > 0 || nearCap
}

// near reports whether a total would reach its limit with a step of up to twice the last.
func near[T ~int64](total, last, limit T) bool {
	return limit > 0 && events.Sum(total, events.Sum(last, last)) >= limit
}

// noteCalls reports whether any of a step's calls was made by an earlier step of the turn.
func (m *agentMemory) noteCalls(calls []provider.ToolCall) (repeats bool) {
	earlier := slices.Clone(m.calls)
	for _, call := range calls {
		hash := callDigest(call)
		repeats = repeats || slices.Contains(earlier, hash)
		m.calls, _ = remember(m.calls, hash)
	}
	return repeats
}
