// Package gemini owns the proxying of Google's generateContent. The model, and the choice to
// stream, are in the path.
package gemini

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// API implements wire.API.
type API struct{ wire.Defaults }

const usualVersion = "/v1beta"

var route = wire.Route{
	Name: "gemini",
	Paths: []wire.Path{
		{Method: "POST", Pattern: "/models/{model}:generateContent", Use: wire.Metered},
		{Method: "POST", Pattern: "/models/{model}:streamGenerateContent", Use: wire.Streamed, Needs: "alt=sse"},
		{Method: "POST", Pattern: "/models/{model}:countTokens"},
		{Method: "GET", Pattern: "/models"},
		{Method: "GET", Pattern: "/models/{model}"},
	},
	KeyHeader:     "X-Goog-Api-Key",
	KeyParameter:  "key",
	OwnHeader:     "X-Goog-Api-Key",
	OwnVersions:   []string{usualVersion, "/v1alpha"},
	HistoryField:  "contents",
	CapFields:     []string{"maxOutputTokens"},
	CallFields:    []string{"id", "name", "args", signatureField},
	CallHolders:   []string{"functionCall"},
	VaryingFields: []string{"usageMetadata.candidatesTokenCount", "usageMetadata.thoughtsTokenCount", "usageMetadata.totalTokenCount"},
}

func (API) Route() *wire.Route { return &route }

// BasePath ends in the caller's version, since the versions take different fields.
func (API) BasePath(configured, version string) string {
	for _, known := range append([]string{"/v1"}, route.OwnVersions...) {
		configured = strings.TrimSuffix(configured, known)
	}
	return configured + cmp.Or(version, usualVersion)
}

func (API) ErrorBody(r wire.Refusal) string {
	statuses := map[int]string{
		http.StatusUnauthorized:       "UNAUTHENTICATED",
		http.StatusPaymentRequired:    "FAILED_PRECONDITION",
		http.StatusForbidden:          "PERMISSION_DENIED",
		http.StatusNotFound:           "NOT_FOUND",
		http.StatusBadGateway:         "UNAVAILABLE",
		http.StatusServiceUnavailable: "UNAVAILABLE",
		http.StatusGatewayTimeout:     "DEADLINE_EXCEEDED",
	}
	failure := rawjson.Object{"code": r.Status, "status": cmp.Or(statuses[r.Status], "INVALID_ARGUMENT"), "type": r.Kind, "message": r.Message}
	if r.Metadata != nil {
		failure["metadata"] = r.Metadata
	}
	return rawjson.Object{"error": failure}.String()
}

// SetModel leaves the choice to the path.
func (API) SetModel(a *wire.Ask, _ string) { a.Remove("model") }

func (API) SetCap(a *wire.Ask, field string, tokens int64) {
	setInner(a, "generationConfig", field, strconv.FormatInt(tokens, 10))
}

// TurnToolsOff sets a mode only beside functions, since Gemini refuses one among none.
func (API) TurnToolsOff(a *wire.Ask) {
	if a.Request.Demand.AgentTools {
		setInner(a, "toolConfig", "functionCallingConfig", `{"mode":"NONE"}`)
	}
}

// setInner sets a field within a field of the request, as the caller spells each.
func setInner(a *wire.Ask, outer, inner, value string) {
	outer = find(a.Request.Fields, outer).name
	object := cmp.Or(a.Field(outer), "{}")
	inner = find(fieldsOf(gjson.Parse(object)), inner).name
	a.Set(outer, rawjson.With(object, inner, value))
}

// Tell adds to the user's last entry. After results, an entry of its own would begin a new turn.
func (API) Tell(a *wire.Ask, note string) {
	entries := a.Entries()
	at := len(entries) - 1
	last := gjson.Parse(entries[at])
	if last.Get("role").Str == "model" {
		a.Append(content("user", []string{textPart(note)}))
		return
	}
	var parts []string
	if old := last.Get("parts"); old.Get("0").Exists() {
		parts = append(parts, old.Raw[1:len(old.Raw)-1])
	} else if old.IsObject() {
		parts = append(parts, old.Raw)
	}
	a.Replace(at, rawjson.With(last.Raw, "parts", rawjson.List(append(parts, textPart(note)))))
}

func (API) Answer(a *wire.Ask, reply *wire.Reply, errors []string) {
	var results []string
	for i, call := range reply.Calls {
		result := rawjson.Object{"name": call.Tool, "response": rawjson.Object{"error": errors[i]}}
		if call.ID != "" {
			result["id"] = call.ID
		}
		results = append(results, rawjson.Object{"functionResponse": result}.String())
	}
	a.Append(content("model", wire.RawParts(reply.Parts)), content("user", results))
}

func content(role string, parts []string) string {
	return `{"role":"` + role + `","parts":` + rawjson.List(parts) + `}`
}

func textPart(text string) string { return `{"text":` + rawjson.String(text) + `}` }

func (API) Split(body gjson.Result) []wire.Part {
	var parts []wire.Part
	for part := range rawjson.FirstElements(body.Get("candidates.0.content.parts")) {
		if part.IsObject() {
			parts = append(parts, readPart(part))
		}
	}
	return parts
}

func readPart(raw gjson.Result) wire.Part {
	part := wire.NewPart(raw.Raw, content("model", []string{raw.Raw}))
	part.Continues = true
	for _, field := range rawjson.MembersOf(raw) {
		switch field.Name {
		case "text", "thought", signatureField, "inlineData":
		case "functionCall":
			part.Unknown = part.Unknown || field.Value.Get("willContinue").Bool() || field.Value.Get("partialArgs").Exists()
		case "executableCode", "codeExecutionResult":
			part.Role = wire.ServedPart
		default:
			part.Unknown = true
		}
	}
	return part
}

// Join leaves out the other candidates, whose calls were not judged.
func (API) Join(body string, parts []wire.Part) string {
	candidate := gjson.Get(body, "candidates.0")
	joined := "{}"
	if candidate.IsObject() {
		joined = candidate.Raw
	}
	if candidate.Get("finishReason").Str == "" {
		joined = rawjson.WithString(joined, "finishReason", "STOP")
	}
	joined = rawjson.With(joined, "content", content("model", wire.RawParts(parts)))
	return rawjson.With(body, "candidates", rawjson.List([]string{joined}))
}

// TextPart begins with a break, since callers join the texts of a reply with none.
func (API) TextPart(text string) wire.Part { return readPart(gjson.Parse(textPart("\n\n" + text))) }

// Of a reply's calls only the first is signed, and a history whose first call is not is refused.
const signatureField = "thoughtSignature"

func (API) MoveSignature(withheld gjson.Result, call string) string {
	signature := withheld.Get(signatureField)
	if signature.Str == "" || gjson.Get(call, signatureField).Str != "" {
		return call
	}
	return rawjson.With(call, signatureField, signature.Raw)
}
