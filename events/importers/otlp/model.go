package otlp

import (
	"strconv"

	"github.com/doomstop/doomstop/events"
)

// bytesPerToken is for guessing the usage of a span that has only content.
const bytesPerToken = 4

func readModelCall(a *attributes, k kind) (*call, error) {
	usage, unread, err := usageIn(a)
	if err != nil {
		return nil, err
	}
	c := &call{usage: usage}
	c.tie.Unread = unread
	if k == modelSpan {
		c.input, c.results = readInput(a)
		c.readOutput(a)
	}
	if a.failed() {
		c.failure = &events.Event{Type: events.ProviderError, Status: httpStatusIn(a)}
	}
	switch {
	case usage.HasUsage():
	case c.failure != nil && unread == "":
		c.usage = nil
	default:
		c.guessUsage(a)
	}
	return c, nil
}

// readOtherSpan looks for usage on a span that no instrumentation calls a call. Such usage may
// only add up the model calls below the span, which the tree and then the session's fold can tell.
// If it does not, it is charged where the span could be a model call, and else reported as unread.
func readOtherSpan(a *attributes, k kind) (kind, *call, error) {
	counted := firstCount(a)
	if counted == "" {
		return k, nil, nil
	}
	namesModel := a.first(servedModelFact) != "" || a.first(askedModelFact) != ""
	if k == unknownSpan && namesModel {
		c, err := readModelCall(a, modelSpan)
		if err == nil {
			c.tie.MaybeSum = true
		}
		return modelSpan, c, err
	}
	return k, &call{tie: events.Span{MaybeSum: true, Unread: fit(counted)}}, nil
}

func httpStatusIn(a *attributes) events.Status {
	for text := range a.all(statusFact) {
		if status, err := strconv.Atoi(text); err == nil && status >= 400 && status <= 599 {
			return events.Status(strconv.Itoa(status))
		}
	}
	return ""
}

func (c *call) guessUsage(a *attributes) {
	c.usage.Estimated = true
	sent := max(len(a.first(inputFact)), len(a.first(promptFact)))
	if sent == 0 {
		return
	}
	answered := len(c.text)
	for _, asked := range c.calls {
		answered += len(asked.Tool) + len(asked.Arguments)
	}
	c.usage.InputTokens = int64(1 + sent/bytesPerToken)
	c.usage.OutputTokens = int64(1 + answered/bytesPerToken)
}

// readOutput leaves out a call whose arguments are not recorded, since the tool's span may have them.
func (c *call) readOutput(a *attributes) {
	reply := outputIn(a)
	if !reply.textLost {
		c.text = string(reply.text)
	}
	for _, asked := range reply.calls {
		if asked.Tool != "" && asked.Arguments != nil {
			c.calls = append(c.calls, asked)
		}
	}
}
