package provider

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A Proxy is a dialect that the gateway serves. It holds what differs between the APIs, and
// Request, Ask, Reply and Stream hold what they share.
type Proxy interface {
	Route() Route
	// ErrorBody writes an answer of the gateway's own as this API writes its errors.
	ErrorBody(Refusal) string

	// measure adds what is particular to this API to the request's Demand.
	measure(*Request)
	// prepare makes the edits that every ask needs.
	prepare(*Ask)
	// askForUsage makes a stream end with its usage, and reports whether the caller had not.
	askForUsage(*Ask) bool
	// continueFrom makes an ask follow the ending that has an id from endingID.
	continueFrom(a *Ask, id string)
	turnToolsOff(*Ask)
	// tell adds a note for the model to the end of the history.
	tell(a *Ask, note string)
	// answer adds a reply to the history, and an error for each of its calls.
	answer(a *Ask, reply *Reply, errors []string)

	// split takes a whole reply apart, and join puts other parts in its place.
	split(body gjson.Result) []replyPart
	join(body string, parts []replyPart) string
	// textPart is a part that says what the gateway has to say.
	textPart(text string) replyPart
	// endingID is the id under which the agent can continue from an ending.
	endingID(Ending) string
	// moveSignature gives a call what made a withheld one valid as the first of its reply.
	moveSignature(withheld gjson.Result, call string) string
	newAssembler() assembler
}

// Defaults has the methods of a Proxy that most APIs have no use for.
type Defaults struct{}

func (Defaults) prepare(*Ask)                                     {}
func (Defaults) askForUsage(*Ask) bool                            { return false }
func (Defaults) continueFrom(*Ask, string)                        {}
func (Defaults) endingID(e Ending) string                         { return e.Reply.ID }
func (Defaults) moveSignature(_ gjson.Result, call string) string { return call }

// Proxies lists the APIs that the gateway serves.
func Proxies() []Proxy { return []Proxy{Chat{}, Responses{}, Messages{}} }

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

// lenientJSON accepts what models and SDKs really write: repeated keys and cut-off emoji.
func lenientJSON() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func validJSON(text string) bool { return jsontext.Value(text).IsValid(lenientJSON()) }

// jsonObject is an object to encode. A jsontext.Value in it is written as it is.
type jsonObject map[string]any

func (o jsonObject) String() string {
	encoded, _ := json.Marshal(map[string]any(o), lenientJSON(), json.Deterministic(true)) // its values are all valid
	return string(encoded)
}

func jsonString(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return string(quoted)
}
