package wire

import "strings"

// A Route says where an API is served, and what it calls things. It never changes.
type Route struct {
	// Name is the API's in an upstream's apis, and in profiles.
	Name  string
	Paths []Path
	// KeyHeader takes the key, if that is not only a bearer token. So may the query's KeyParameter.
	KeyHeader    string
	KeyParameter string
	// OwnHeader and OwnVersions, which begin a path, are sent only by this API's callers.
	OwnHeader   string
	OwnVersions []string

	// HistoryField holds the conversation, or is "" if there is none.
	HistoryField string
	// CapFields limit the output. ZeroCap is set if 0 asks for no output, and not for no limit.
	CapFields []string
	ZeroCap   bool
	// Aside is set if a request is no step of an agent's run.
	Aside bool
	// OwnMark is in every entry of a history that the gateway wrote and must mend, or is "".
	OwnMark string

	// CallFields are those of a call that no other part of a reply depends on. CallHolders have
	// more such fields inside.
	CallFields  []string
	CallHolders []string
	// BulkField is a field of a reply that may be too large to hold, and that need not be read.
	BulkField string
	// StoresReplies is set if a later request may continue from a reply's id.
	StoresReplies bool
	// EndsByClosing is set if a stream may end with no event that says so.
	EndsByClosing bool
	// VaryingFields are the paths of values that differ from one event of a stream to the next,
	// and that the gateway can do without.
	VaryingFields []string
}

// A Path is a request that an API serves.
type Path struct {
	Method string
	// Pattern follows the base URL. {id} stands for the id of a stored object, and {model} for
	// a model's name. All tenants share the provider's key, so no Path may list stored objects.
	Pattern string
	Use     Use
	// Needs is a parameter, as NAME=VALUE, without which the reply could not be read.
	Needs string
}

// A Use is what a Path is for.
type Use int

const (
	// Free costs nothing, and is passed on as it is.
	Free Use = iota
	// Metered asks a model. Its body says whether the reply is streamed.
	Metered
	// Streamed asks a model for a stream.
	Streamed
)

// An Endpoint is the Path that a request has asked for.
type Endpoint struct {
	API API
	Path
	// Model is the one that the URL names, which overrules the body's.
	Model string
	ids   []string
}

// Match finds the endpoint of an API that serves a request.
func Match(api API, method, path string) (Endpoint, bool) {
	for _, served := range api.Route().Paths {
		e := Endpoint{API: api, Path: served}
		if served.Method == method && e.match(path) {
			return e, true
		}
	}
	return Endpoint{}, false
}

func (e *Endpoint) match(path string) bool {
	if before, after, found := strings.Cut(e.Pattern, "{model}"); found {
		rest, begins := strings.CutPrefix(path, before)
		model, ends := strings.CutSuffix(rest, after)
		e.Model = model
		return begins && ends && model != "" && !strings.ContainsAny(model, `?#%;\`) // a relay might end the path at those
	}
	pattern := e.Pattern
	for {
		before, after, hasID := strings.Cut(pattern, "{id}")
		if !hasID {
			return path == pattern
		}
		rest, begins := strings.CutPrefix(path, before)
		id, _, _ := strings.Cut(rest, "/")
		if !begins || !isID(StoredID(id)) {
			return false
		}
		e.ids = append(e.ids, StoredID(id))
		pattern = after
		path = rest[len(id):]
	}
}

// isID leaves out all that a server might take for no id, and answer with a list.
func isID(text string) bool {
	isWord := func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' }
	isOther := func(r rune) bool { return !isWord(r) && !strings.ContainsRune("_-=+", r) }
	return strings.ContainsFunc(text, isWord) && !strings.ContainsFunc(text, isOther)
}

// NamesObject reports whether the path has the id of something that a provider has stored.
func (e Endpoint) NamesObject() bool { return len(e.ids) > 0 }

// PathFor is the path to ask an upstream for, with some model.
func (e Endpoint) PathFor(model string) string {
	path := e.Pattern
	for _, id := range e.ids {
		path = strings.Replace(path, "{id}", id, 1)
	}
	return strings.Replace(path, "{model}", model, 1)
}
