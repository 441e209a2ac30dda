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
	url   string
	api   provider.Proxy
	model string
}

func (a *ask) quirksKey() quirksKey {
	return quirksKey{a.upstream.URL, a.x.api, strings.Clone(a.models[0])}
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

// adapt reports whether the upstream refused a field that the gateway sets, and notes what to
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
	otherCapField := a.capFieldInstead(complaint)
	switch {
	case a.hidesUsage && says("stream_options", "include_usage"):
		a.quirks.noStreamOptions = true
	case !a.quirks.noToolLimit && !request.Field("max_tool_calls").Exists() && says("max_tool_calls"):
		a.quirks.noToolLimit = true
	case otherCapField != "" &&
		says("unknown", "unsupported", "unrecognized", "unexpected", "not supported", "not permitted", "both"):
		a.quirks.capField = otherCapField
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

// capFieldInstead returns the field to move the cap to, if a complaint names the one that it was
// sent in, or else "". Some servers ignore the newer field, so a caller's own max_tokens moves only
// if the complaint names the newer one too.
func (a *ask) capFieldInstead(complaint string) string {
	const older, newer = "max_tokens", "max_completion_tokens"
	if a.x.api != (provider.Chat{}) || a.worst.cap == 0 || a.quirks.capField != "" {
		return ""
	}
	request := a.x.request
	field, only := a.capField()
	sentNewer := field == newer || !only && request.Field(newer).Exists()
	beforeOlder, _, namesOlder := strings.Cut(complaint, older)
	switch {
	case sentNewer && strings.Contains(beforeOlder, newer):
		return older
	case field == older && namesOlder && (strings.Contains(complaint, newer) || !request.Field(older).Exists()):
		return newer
	}
	return ""
}
