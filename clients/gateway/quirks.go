package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events/provider/profile"
)

// maxComplaint is how much of an error is read. Some servers quote the whole request after it.
const maxComplaint = 1024

// quirks are what an upstream has refused of the fields that the gateway sets. None can loosen a
// limit, because the worst case is reserved afresh for the ask as it is then sent.
type quirks struct {
	noStreamOptions bool
	noToolLimit     bool
	noCap           bool
	// capField is the only one of the API's fields for the cap that the model takes, or "".
	capField string
	// outputLimit is the highest cap to set, or 0. It is stated if the upstream named it.
	outputLimit int64
	stated      bool
}

// lasting leaves out what may be true of only one request, such as the room that its prompt left.
func (q quirks) lasting() quirks {
	if !q.stated {
		q.outputLimit = 0
	}
	return q
}

// writeBody makes the body to send, with the fields that hold the ask to its limits.
func (a *ask) writeBody() {
	a.wire = a.history.Clone()
	if a.escalated() {
		a.wire.SetModel(a.models[0])
	}
	a.hidesUsage = !a.quirks.noStreamOptions && a.wire.AskForUsage()
	if a.budgeted() {
		a.wire.LimitTools(a.worst.hosted, a.limits.tools)
	}
	if a.cap == 0 {
		return
	}
	field, only := a.capField()
	a.wire.SetCap(field, a.cap)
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

func (a *ask) capFieldName() string {
	field, _ := a.capField()
	return strings.ToLower(field)
}

// adapted returns the quirks under which the upstream may take an ask that it has refused. They
// are the ask's own, unless the error is about something that the gateway set.
func (a *ask) adapted() quirks {
	q := a.quirks
	if status := a.status(); status != http.StatusBadRequest && status != http.StatusUnprocessableEntity {
		return q
	}
	complaint := strings.ToLower(a.body[:min(len(a.body), maxComplaint)])
	means := func(meaning profile.Meaning) bool { return a.x.config.known.Complaint(meaning, complaint) != nil }
	names := func(field string) bool { return strings.Contains(complaint, field) }

	hosted := &a.worst.hosted
	ownCap := a.cap > 0 && !a.x.request.Demand.Capped
	otherCapField := a.capFieldInstead(complaint)
	switch {
	case a.hidesUsage && (names("stream_options") || names("include_usage")):
		q.noStreamOptions = true
	case a.budgeted() && hosted.SetsSharedField() && names(hosted.SharedField):
		q.noToolLimit = true
	case ownCap && means(profile.CapTooLarge):
		q.outputLimit, q.stated = lowerCap(a.cap, complaint)
		if q.outputLimit <= a.x.request.Demand.Thinking {
			return a.quirks
		}
	case otherCapField != "" && means(profile.UnsupportedField):
		q.capField = otherCapField
	case ownCap && names(a.capFieldName()) && means(profile.UnsupportedField):
		q.noCap = true
	}
	return q
}

var wholeNumbers = regexp.MustCompile(`\b\d{2,9}\b`)

// lowerCap returns the cap to try after one that was too large, or 0 if there is none. It takes
// the limit that the complaint states. Complaints hold other numbers too, so it halves the cap
// until it comes near one, and the model is never cut much shorter than it must be.
func lowerCap(refused int64, complaint string) (lower int64, stated bool) {
	var largest int64
	for _, digits := range wholeNumbers.FindAllString(complaint, -1) {
		if n, _ := strconv.ParseInt(digits, 10, 64); n < refused && n != http.StatusBadRequest { // never fails
			largest = max(largest, n)
		}
	}
	if half := refused / 2; half > largest && half >= leastOutput {
		return half, false
	}
	return largest, true
}

// capFieldInstead returns the field to move the cap to, if a complaint names the one that it was
// sent in, or else "". Some servers ignore the newer field, so a caller's own cap leaves the older
// one only if the complaint names the newer one too.
func (a *ask) capFieldInstead(complaint string) string {
	fields := a.x.api.Route().CapFields
	if len(fields) < 2 || a.cap == 0 || a.quirks.capField != "" {
		return ""
	}
	older := fields[0]
	newer := fields[1]
	request := a.x.request
	field, only := a.capField()
	sentNewer := field == newer || !only && request.Field(newer).Exists()
	beforeOlder, _, namesOlder := strings.Cut(complaint, older)
	takesNewer := strings.Contains(complaint, newer) || request.Field(newer).Exists()
	switch {
	case sentNewer && strings.Contains(beforeOlder, newer):
		return older
	case field == older && namesOlder && takesNewer:
		return newer
	}
	return ""
}
