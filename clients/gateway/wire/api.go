// Package wire owns what the gateway does to the bodies of every model API: it reads a request and
// what that may cost, edits it, adds up a reply, and gives the reply another ending. What differs
// between the APIs is behind the interface API, with a folder for each under ../apis.
package wire

import "github.com/tidwall/gjson"

// An API is a model API that the gateway serves. It holds what differs between the APIs, and
// Request, Ask, Reply and Stream hold what they share.
type API interface {
	Route() Route
	// ErrorBody writes an answer of the gateway's own as this API writes its errors.
	ErrorBody(Refusal) string

	// Measure adds what is particular to this API to the request's Demand.
	Measure(*Request)
	// Prepare makes the edits that every ask needs.
	Prepare(*Ask)
	// AskForUsage makes a stream end with its usage, and reports whether the caller had not.
	AskForUsage(*Ask) bool
	// ContinueFrom makes an ask follow the ending that has an id from EndingID.
	ContinueFrom(a *Ask, id string)
	TurnToolsOff(*Ask)
	// Tell adds a note for the model to the end of the history.
	Tell(a *Ask, note string)
	// Answer adds a reply to the history, and an error for each of its calls.
	Answer(a *Ask, reply *Reply, errors []string)

	// Split takes a whole reply apart, and join puts other parts in its place.
	Split(body gjson.Result) []Part
	Join(body string, parts []Part) string
	// TextPart is a part that says what the gateway has to say.
	TextPart(text string) Part
	// EndingID is the id under which the agent can continue from an ending.
	EndingID(Ending) string
	// MoveSignature gives a call what made a withheld one valid as the first of its reply.
	MoveSignature(withheld gjson.Result, call string) string
	NewAssembler() Assembler
}

// Defaults has the methods of an API that most APIs have no use for.
type Defaults struct{}

func (Defaults) Prepare(*Ask)                                     {}
func (Defaults) AskForUsage(*Ask) bool                            { return false }
func (Defaults) ContinueFrom(*Ask, string)                        {}
func (Defaults) EndingID(e Ending) string                         { return e.Reply.ID }
func (Defaults) MoveSignature(_ gjson.Result, call string) string { return call }

// A Route says where an API is served, and what its requests call things.
type Route struct {
	Name string
	// Path and CountPath follow the base URL. CountPath counts tokens, and may be empty.
	Path      string
	CountPath string
	// HistoryField holds the conversation. CapFields limit the output.
	HistoryField string
	CapFields    []string
	// Version follows a base URL that has none, where SDKs take it so.
	Version string
	// KeyHeader takes the key, if that is not only a bearer token.
	KeyHeader string
	// OwnHeader is one that only this API's callers send.
	OwnHeader string
	// StoresReplies is set if a later request may continue from a reply's id.
	StoresReplies bool
	// EndsByClosing is set if a stream may end with no event that says so.
	EndsByClosing bool
}

// A Refusal is an error that the gateway answers with, in the shape that OpenRouter gives
// OpenAI's errors.
type Refusal struct {
	Status   int            `json:"code"`
	Kind     string         `json:"type"`
	Message  string         `json:"message"`
	Metadata map[string]any `json:"metadata,omitempty"`
}
