package wire

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// Limits on a request's shape, far above what any provider takes.
const (
	maxRequestFields  = 1024
	maxHistoryEntries = 100_000
)

// A Request is the body of a request for a reply. It never changes: an Ask holds the edits.
type Request struct {
	API    API
	Body   string
	Stream bool
	// History has the entries of the conversation that the body holds.
	History []gjson.Result
	// Continues is the id of the reply or the conversation that the provider keeps the rest
	// of the history under, or "".
	Continues string
	// StoredPrompt is set if the provider keeps a prompt that stands for a history.
	StoredPrompt bool
	// RunsNoTools is set if the model only reads of its tools, and so they cost only their bytes.
	RunsNoTools bool
	// HoldsOwnMark is set if the body has the Route's OwnMark.
	HoldsOwnMark bool
	Demand       Demand

	known    *profile.Set
	urlModel string
	fields   []rawjson.Member // in the body's order
	// lists are the fields that were read element by element: the history, the tools and the like.
	lists map[string]*list
	tools int // that have been read
	// effects counts what the tools have added to the Demand, other than AgentTools.
	effects int
}

// Field returns a field of the body. It does not exist if it is null.
func (r *Request) Field(name string) gjson.Result {
	for _, field := range r.fields {
		if field.Name == name && field.Value.Type != gjson.Null {
			return field.Value
		}
	}
	return gjson.Result{}
}

// Size is the length of the body in bytes.
func (r *Request) Size() int { return len(r.Body) }

// Overhead is about the memory that the request takes beyond its body.
func (r *Request) Overhead() int { return cap(r.History) * int(unsafe.Sizeof(gjson.Result{})) }

// HasTools reports whether the request's own fields offer the model any tool.
func (r *Request) HasTools() bool {
	return r.Field("tools").Get("0").Exists() || r.Field("functions").Get("0").Exists()
}

// Fields yields the body's fields in their order.
func (r *Request) Fields(yield func(name string, value gjson.Result) bool) {
	for _, field := range r.fields {
		if !yield(field.Name, field.Value) {
			return
		}
	}
}

// SetHistory takes a history that the body holds in another form than a list.
func (r *Request) SetHistory(entry gjson.Result) {
	r.History = []gjson.Result{entry}
	r.lists[r.API.Route().HistoryField] = listOf(entry)
}

// HistoryDigests returns digests of the history without its last 0, 1, 2… entries, up to some
// number of them. They hold only within this process.
func (r *Request) HistoryDigests(salt string, most int) []uint64 {
	chain := digestOf(salt)
	var digests []uint64
	for i := range r.History {
		chain = chained(chain, r.history().elements[i].digest)
		if i >= len(r.History)-most {
			digests = append(digests, chain)
		}
	}
	slices.Reverse(digests)
	return digests
}

func (r *Request) history() *list { return r.lists[r.API.Route().HistoryField] }

// eachElement measures the elements of a field. Those that an earlier request showed to be plain
// are not looked into, and go to countPlain.
func (r *Request) eachElement(name string, measure func(gjson.Result) (plain bool), countPlain func()) {
	l := r.lists[name]
	if l == nil {
		for element := range rawjson.Elements(r.Field(name)) {
			measure(element)
		}
		return
	}
	for i := range l.elements {
		if l.elements[i].plain {
			countPlain()
			continue
		}
		marked := r.findMarks(l.values[i].Raw)
		l.elements[i].plain = measure(l.values[i]) && !marked
	}
}

// findMarks looks for what counts wherever it stands, and reports whether there is any.
func (r *Request) findMarks(text string) bool {
	longCache := strings.Contains(text, `"1h"`)
	ownMark := r.API.Route().OwnMark
	holdsOwn := ownMark != "" && strings.Contains(text, ownMark)
	r.Demand.LongCache = r.Demand.LongCache || longCache
	r.HoldsOwnMark = r.HoldsOwnMark || holdsOwn
	return longCache || holdsOwn
}

// Conversation is the id of a history that the provider adds every ask and reply to, or "".
func (r *Request) Conversation() string {
	conversation := r.Field("conversation")
	return cmp.Or(conversation.Str, conversation.Get("id").Str)
}
