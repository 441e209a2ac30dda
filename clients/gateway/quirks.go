package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events/provider"
)

// quirks are what the gateway has learned about the fields that it adds, from an upstream that
// refused one and then took the ask without it.
type quirks struct {
	noStreamOptions bool
	noToolLimit     bool
	// capField is the only one of Chat Completions' two that the model takes, or "".
	capField string
	// outputLimit is no less than the most that the model can write, or 0.
	outputLimit int64
}

type quirksKey struct {
	upstream *upstream
	api      provider.Proxy
	model    string
}

func (a *ask) quirksKey() quirksKey {
	return quirksKey{a.upstream, a.x.api, strings.Clone(a.models[0])}
}

// dress makes the body to send, with the fields that hold the ask to its worst case.
func (a *ask) dress() {
	request := a.x.request
	a.wire = a.history.Clone()
	if !slices.Equal(a.models, request.Demand.Models) {
		a.wire.SetModel(a.models[0])
	}
	a.hidesUsage = !a.quirks.noStreamOptions && a.wire.AskForUsage()
	if a.x.budgeted() && !a.quirks.noToolLimit {
		a.wire.LimitToolUses()
	}
	if a.worst.cap == 0 {
		return
	}
	field, only := a.capField()
	a.wire.SetCap(field, a.worst.cap)
	for _, other := range a.x.api.Route().CapFields {
		if only && other != field {
			a.wire.Remove(other)
		}
	}
}

// capField is where the upstream looks for the cap. An unknown server of Chat Completions may
// ignore the newer field, so it gets the older one beside whichever the caller used.
func (a *ask) capField() (field string, only bool) {
	fields := a.x.api.Route().CapFields
	for _, known := range [...]string{a.quirks.capField, a.upstream.MaxTokensField} {
		if slices.Contains(fields, known) {
			return known, true
		}
	}
	return fields[0], false
}

// adapt reports whether the upstream refused a field of the gateway's own, and notes what to
// send in its place.
func (a *ask) adapt() bool {
	status := a.response.StatusCode
	if status != http.StatusBadRequest && status != http.StatusUnprocessableEntity {
		return false
	}
	complaint := strings.ToLower(a.body)
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(complaint, word) })
	}
	request := a.x.request
	field, _ := a.capField()
	ownCapField := a.worst.cap > 0 && !request.Field(field).Exists() && a.x.api == provider.Chat{}
	switch {
	case a.hidesUsage && says("stream_options", "include_usage"):
		a.quirks.noStreamOptions = true
	case !a.quirks.noToolLimit && !request.Field("max_tool_calls").Exists() && says("max_tool_calls"):
		a.quirks.noToolLimit = true
	case ownCapField && a.quirks.capField == "" && says(field) &&
		says("unknown", "unsupported", "unrecognized", "unexpected", "not supported", "not permitted", "both"):
		others := slices.DeleteFunc(a.x.api.Route().CapFields, func(name string) bool { return name == field })
		a.quirks.capField = others[0]
	case a.worst.cap > 0 && request.Demand.Cap == 0 && says("token") &&
		says("too large", "too high", "at most", "less than", "exceed", "maximum", "range"):
		// The model cannot write as much as was reserved, so it needs no cap. What it can write
		// may depend on the room that the prompt leaves.
		a.quirks.outputLimit = a.worst.cap + a.worst.prompt
		a.worst.cap = 0
	default:
		return false
	}
	return true
}
