package model

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// API names a wire format.
type API string

// The APIs that a Model speaks.
const (
	Chat      API = "chat"
	Responses API = "responses"
	Messages  API = "messages"
	Gemini    API = "gemini"
	// Embeddings has no script.
	Embeddings API = "embeddings"
)

func (a API) callPrefix() string {
	if a == Messages {
		return "toolu_"
	}
	return "call_"
}

// Request is one request for an answer, in terms that are the same for every API.
type Request struct {
	API    API
	Path   string
	Header http.Header
	Body   string

	Model     string
	Stream    bool
	Tools     []string // the names of the tools offered
	ToolsOff  bool     // no tools are offered, or the tool choice is none
	MaxOutput int64    // 0 without a cap
	Thinking  bool     // the caller asked for thinking or reasoning
	History   []Item   // with what an earlier response's id stands for

	// The rest is set once the script has run.
	Status int
	Fault  error // the provider's rule that the request broke
	Reply  Reply
	Usage  Usage
	Cost   events.Money

	storedTokens    int64    // input that the provider holds, and the body does not
	binding         string   // Messages: what a new thinking block is bound to
	pendingSearches []string // Messages: the ids of those that the history leaves to be run
	dropped         []string // Messages: the paths of stale thinking blocks
}

// Item is one thing in a history: a text, a call or a result.
type Item struct {
	Role   string // system, user, assistant or tool
	Text   string
	Call   *Call
	Result *Result
}

// Call is a tool call.
type Call struct {
	ID   string // a script may leave it empty
	Tool string
	Args string // JSON, or the text of a CustomCall
	Kind string // in Responses; a function's call if empty
}

// Result is what a tool call gave.
type Result struct {
	CallID  string
	Text    string
	IsError bool // only Messages has this flag
}

// Key returns the caller's key, from whichever header holds it.
func (r *Request) Key() string {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	return cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), bearer)
}

// Results returns the tool results in the history, oldest first.
func (r *Request) Results() []Result {
	var results []Result
	for _, item := range r.History {
		if item.Result != nil {
			results = append(results, *item.Result)
		}
	}
	return results
}

// Told reports whether the model was told a phrase: in a result, or in a text that is not its own.
func (r *Request) Told(phrase string) bool {
	return slices.ContainsFunc(r.History, func(item Item) bool {
		if item.Result != nil {
			return strings.Contains(item.Result.Text, phrase)
		}
		return item.Role != "assistant" && strings.Contains(item.Text, phrase)
	})
}

// Truncated reports whether the output cap cut the answer short.
func (r *Request) Truncated() bool { return r.Usage.Output < r.Reply.outputTokens() }

func (r *Request) addText(role, text string) {
	if text != "" {
		r.History = append(r.History, Item{Role: role, Text: text})
	}
}

func (r *Request) addCall(call Call) {
	r.History = append(r.History, Item{Role: "assistant", Call: &call})
}

func (r *Request) addResult(result Result) {
	r.History = append(r.History, Item{Role: "tool", Result: &result})
}

// textOf joins the text of content, which is a string or a list of parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.String()
	}
	var texts []string
	for _, part := range content.Array() {
		if text := part.Get("text"); text.Exists() {
			texts = append(texts, text.String())
		}
	}
	return strings.Join(texts, "\n")
}

// checkResults demands that each call has one result, before anything else is said to the model.
// Responses lets a developer's message stand between the two, and Codex puts one there.
func checkResults(r *Request) error {
	var open []string
	answering := false
	for _, item := range r.History {
		if item.Role == "system" && r.API == Responses {
			continue
		}
		if item.Result != nil {
			at := slices.Index(open, item.Result.CallID)
			if at < 0 {
				return fmt.Errorf("the tool result %s answers no open tool call", item.Result.CallID)
			}
			open = slices.Delete(open, at, at+1)
			answering = len(open) > 0
			continue
		}
		if len(open) > 0 && (answering || item.Role != "assistant") {
			break
		}
		if item.Call != nil {
			open = append(open, item.Call.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the tool call %s has no result directly after it", open[0])
	}
	return nil
}
