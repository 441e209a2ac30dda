// Package wire owns what the gateway does to the bodies of every model API: it reads a request and
// what that may cost, edits it, adds up a reply, and gives the reply another ending. What differs
// between the APIs is behind the interface API, with a folder for each under ../apis.
package wire

import (
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// An API is a model API that the gateway serves. It holds what differs between the APIs, and
// Request, Ask, Reply and Stream hold what they share.
type API interface {
	Route() *Route
	// BasePath returns what goes before this API's paths at an upstream, given the path of the
	// upstream's URL and the version that the caller's path named, if any.
	BasePath(configured, version string) string
	// ErrorBody writes an answer of the gateway's own as this API writes its errors.
	ErrorBody(Refusal) string

	// Measure adds what is particular to this API to the request's Demand.
	Measure(*Request) error
	// MeasureTool adds an element of the field "tools" to the Demand.
	MeasureTool(r *Request, tool gjson.Result)
	// Weigh adds up what an entry of the history holds beside its bytes.
	Weigh(w *Weigher, entry gjson.Result)

	// Prepare makes the edits that every ask needs.
	Prepare(*Ask)
	SetModel(a *Ask, model string)
	// SetCap limits the output, in one of the Route's CapFields.
	SetCap(a *Ask, field string, tokens int64)
	// AskForUsage makes a stream end with its usage, and reports whether the caller had not.
	AskForUsage(*Ask) bool
	// ContinueFrom makes an ask follow the ending that has an id from EndingID.
	ContinueFrom(a *Ask, id string)
	TurnToolsOff(*Ask)
	// Tell adds a note for the model to the end of the history.
	Tell(a *Ask, note string)
	// Answer adds a reply to the history, and an error for each of its calls.
	Answer(a *Ask, reply *Reply, errors []string)

	// Split takes a whole reply apart, and Join puts other parts in its place.
	Split(body gjson.Result) []Part
	Join(body string, parts []Part) string
	// TextPart is a part that says what the gateway has to say.
	TextPart(text string) Part
	// TextPath is where in a part more text may be added, or "". Some callers read only a reply's last text.
	TextPath(part gjson.Result) string
	// EndingID is the id under which the agent can continue from an ending.
	EndingID(Ending) string
	// MoveSignature gives a call what made a withheld one valid as the first of its reply.
	MoveSignature(withheld gjson.Result, call string) string
	NewAssembler() Assembler
}

// Defaults has the methods of an API that most APIs share, or have no use for.
type Defaults struct{}

func (Defaults) BasePath(configured, _ string) string             { return configured }
func (Defaults) ErrorBody(r Refusal) string                       { return rawjson.Object{"error": r}.String() }
func (Defaults) MeasureTool(r *Request, tool gjson.Result)        { r.addTool(tool, inToolsField, 0) }
func (Defaults) Weigh(w *Weigher, entry gjson.Result)             { w.addBlock(readBlock(entry), 0) }
func (Defaults) Prepare(*Ask)                                     {}
func (Defaults) AskForUsage(*Ask) bool                            { return false }
func (Defaults) ContinueFrom(*Ask, string)                        {}
func (Defaults) TextPath(gjson.Result) string                     { return "" }
func (Defaults) EndingID(e Ending) string                         { return e.Reply.ID }
func (Defaults) MoveSignature(_ gjson.Result, call string) string { return call }

func (Defaults) SetModel(a *Ask, model string) {
	a.Set("model", rawjson.String(model))
	a.Remove("models")
	a.Remove("fallbacks")
}

func (Defaults) SetCap(a *Ask, field string, tokens int64) {
	a.Set(field, strconv.FormatInt(tokens, 10))
}

// A Refusal is an error that the gateway answers with, in the shape that OpenRouter gives
// OpenAI's errors.
type Refusal struct {
	Status   int            `json:"code"`
	Kind     string         `json:"type"`
	Message  string         `json:"message"`
	Metadata map[string]any `json:"metadata,omitempty"`
}
