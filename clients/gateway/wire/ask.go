package wire

import (
	"maps"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// An Ask is a request as the gateway sends it upstream. Edits replace whole fields and
// entries, so all else keeps its bytes, and the provider's prompt cache still holds.
type Ask struct {
	Request *Request
	// Edited is set once the model is to see what the agent's own history will never hold,
	// or another model is asked.
	Edited bool

	fields  map[string]string // "" removes a field
	history []string          // nil until it differs from the request's
	added   int64
}

// NewAsk returns the ask that passes a request on.
func NewAsk(r *Request) *Ask {
	a := &Ask{Request: r, fields: map[string]string{}}
	if r.urlModel != "" { // so that the model which was priced answers, whichever name a server reads
		r.API.SetModel(a, r.urlModel)
	}
	r.API.Prepare(a)
	return a
}

// Clone returns a copy that can be edited apart.
func (a *Ask) Clone() *Ask {
	clone := *a
	clone.fields = maps.Clone(a.fields)
	clone.history = slices.Clone(a.history)
	return &clone
}

// Added is how many bytes the gateway has added to the prompt.
func (a *Ask) Added() int64 { return a.added }

// SetModel asks another model, with no fallback.
func (a *Ask) SetModel(model string) {
	a.Edited = true
	a.Request.API.SetModel(a, model)
}

// SetCap limits the output, in the named field.
func (a *Ask) SetCap(field string, tokens int64) { a.Request.API.SetCap(a, field, tokens) }

// Remove takes a field out.
func (a *Ask) Remove(name string) { a.Set(name, "") }

// AskForUsage makes a stream end with its usage, and reports whether the caller had not asked
// for that itself.
func (a *Ask) AskForUsage() bool { return a.Request.API.AskForUsage(a) }

// ContinueFrom makes the ask follow the ending with that ID.
func (a *Ask) ContinueFrom(id string) { a.Request.API.ContinueFrom(a, id) }

// TurnToolsOff forbids tool calls. The tools stay, since the prompt cache and the model's
// earlier thinking are bound to them.
func (a *Ask) TurnToolsOff() { a.Request.API.TurnToolsOff(a) }

// Tell adds a note for the model to the end of the history.
func (a *Ask) Tell(note string) {
	a.Edited = true
	a.Request.API.Tell(a, note)
}

// Answer adds a reply to the history, and an error for each of its calls, in their order.
func (a *Ask) Answer(reply *Reply, errors []string) {
	a.Edited = true
	a.Request.API.Answer(a, reply, errors)
}

// Set gives a field a value, which is JSON.
func (a *Ask) Set(name, value string) {
	if value == a.Request.Field(name).Raw {
		delete(a.fields, name)
	} else {
		a.fields[name] = value
	}
}

// Field returns a field as it will be sent, or "".
func (a *Ask) Field(name string) string {
	if value, edited := a.fields[name]; edited {
		return value
	}
	return a.Request.Field(name).Raw
}

// Entries returns the history, for editing.
func (a *Ask) Entries() []string {
	if a.history == nil {
		a.history = make([]string, 0, len(a.Request.History))
		for _, entry := range a.Request.History {
			a.history = append(a.history, entry.Raw)
		}
	}
	return a.history
}

func (a *Ask) Insert(at int, entries ...string) {
	a.history = slices.Insert(a.Entries(), at, entries...)
	for _, entry := range entries {
		a.added += int64(len(entry))
	}
}

// SetHistory replaces the whole history. The model reads so many bytes more than before.
func (a *Ask) SetHistory(entries []string, added int64) {
	a.history = entries
	a.added += added
}

func (a *Ask) Append(entries ...string) { a.Insert(len(a.Entries()), entries...) }

func (a *Ask) Replace(at int, entry string) {
	a.added += max(0, int64(len(entry)-len(a.Entries()[at])))
	a.history[at] = entry
}

// Body returns the pieces of the body, in order. Most are slices of the request's, so a large
// Body is never copied.
func (a *Ask) Body() []string {
	r := a.Request
	if len(a.fields) == 0 && a.history == nil {
		return []string{r.Body}
	}
	historyField := r.API.Route().HistoryField
	pieces := []string{"{"}
	begin := func(name string) {
		if len(pieces) > 1 {
			pieces = append(pieces, ",")
		}
		pieces = append(pieces, rawjson.String(name)+":")
	}
	for _, field := range r.fields {
		_, edited := a.fields[field.Name]
		if !edited && (field.Name != historyField || a.history == nil) {
			begin(field.Name)
			pieces = append(pieces, field.Value.Raw)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.fields)) {
		if a.fields[name] != "" {
			begin(name)
			pieces = append(pieces, a.fields[name])
		}
	}
	if a.history != nil {
		begin(historyField)
		pieces = append(pieces, "[")
		for i, entry := range a.history {
			if i > 0 {
				pieces = append(pieces, ",")
			}
			pieces = append(pieces, entry)
		}
		pieces = append(pieces, "]")
	}
	return append(pieces, "}")
}

// String returns the body in one piece.
func (a *Ask) String() string { return strings.Join(a.Body(), "") }
