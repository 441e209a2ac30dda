package doomstop

import (
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// Usage records a provider's reply: its JSON, or an SDK's value that encodes to it. For a
// stream, pass the chunk that holds the usage. A reply without any is charged an estimate.
func (s *Session) Usage(reply any) {
	if raw, ok := reply.(interface{ RawJSON() string }); ok && raw.RawJSON() != "" {
		reply = raw.RawJSON()
	}
	var body []byte
	switch reply := reply.(type) {
	case []byte:
		body = reply
	case string:
		body = []byte(reply)
	default:
		body = encode(reply)
	}
	event, found := provider.Read(body)
	if !found {
		event.Estimated = true
		if !s.client.warnedOfEstimate.Swap(true) {
			s.client.config.Log.Warn("a reply holds no usage, so its cost is estimated; streams need stream_options.include_usage")
		}
	}
	s.Spend(event)
}

// Spend is Usage for figures that you have yourself: the model, token and cost fields of an event.
func (s *Session) Spend(event events.Event) {
	event.Type = events.Usage
	event.Model = fit(event.Model)
	event.ResponseID = fit(event.ResponseID)
	s.mu.Lock()
	defer s.mu.Unlock()
	sameResponse := event.ResponseID != "" && event.ResponseID == s.responseID
	if !s.open && !sameResponse {
		s.nextStep()
	}
	s.stepped = true
	s.open = false
	s.responseID = event.ResponseID
	event.Step = events.StepNumber(s.step)
	event.Await = s.asking()
	s.emit(&event)
}

// Text records what the model said in this step. Call it after Usage and before the step's tools.
// Only a digest leaves the process, unless Config.SendText is set.
func (s *Session) Text(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	value := encode(text)
	event := &events.Event{Type: events.Text, Text: value}
	event.Conceal()
	digest := event.TextDigest
	if s.client.config.SendText && fits(value) {
		event = &events.Event{Type: events.Text, Text: value}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stepped {
		s.nextStep()
	}
	event.Step = events.StepNumber(s.step)
	event.Await = s.repeats.say(digest) && s.inForce().Stop() == nil || s.asking()
	s.emit(event)
}

// Compaction records that the agent has lost its context, so that reading things again is work.
func (s *Session) Compaction() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.repeats.successes)
	s.emit(&events.Event{Type: events.Compaction, Await: s.asking()})
}

// ProviderError records a provider's refusal, such as a 402, for alerts.
func (s *Session) ProviderError(status int, limitSource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit(&events.Event{Type: events.ProviderError, Status: events.Status(strconv.Itoa(status)), LimitSource: fit(limitSource)})
}
