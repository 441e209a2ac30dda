package gateway

import (
	"cmp"
	"net/http"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// A program is a coding agent whose habits the gateway allows for.
type program int

const (
	otherProgram program = iota
	claudeCode
	codex
	opencode
)

func programOf(header http.Header) program {
	agent := strings.ToLower(header.Get("User-Agent") + " " + header.Get("Originator"))
	switch {
	case header.Get("X-Claude-Code-Session-Id") != "":
		return claudeCode
	case header.Get("X-Opencode-Session-Id") != "" || strings.Contains(agent, "opencode"):
		return opencode
	case header.Get("X-Codex-Turn-Metadata") != "" || strings.Contains(agent, "codex"):
		return codex
	}
	return otherProgram
}

// An identity names a session, and a sub-agent in it. The zero value names none.
type identity struct{ session, agent string }

// A link is what the gateway knows of an id that a later request may refer to.
type link struct {
	identity
	// For a reply that the provider keeps: the tokens that it and its history hold, and the
	// ending that its id stands for.
	tokens   int64
	endingID string
}

type linkKey struct {
	key  owner
	kind linkKind
	id   string
}

type linkKind int

const (
	replyLink linkKind = iota
	callLink
	childLink
)

func (x *exchange) linked(kind linkKind, id string) (link, bool) {
	return x.g.links.Get(linkKey{x.key, kind, identifier(id)})
}

func (x *exchange) link(kind linkKind, id string, l link) {
	x.g.links.Add(linkKey{x.key, kind, strings.Clone(identifier(id))}, l)
}

// identify names the run that a request belongs to, if it belongs to one.
func (x *exchange) identify() (identity, *refusal) {
	named := x.namedIdentity()
	switch size := max(len(named.session), len(named.agent)); {
	case size > events.MaxIdentifier:
		return identity{}, refuse(http.StatusBadRequest, "invalid_request_error", "the session id is %d bytes and the limit is %d", size, events.MaxIdentifier)
	case strings.HasPrefix(named.session, events.Unattached):
		return identity{}, refuse(http.StatusBadRequest, "invalid_request_error", "a session id may not begin with %s", events.Unattached)
	case named.session != "":
		return named, nil
	}
	return x.identityFromHistory(), nil
}

// namedIdentity reads the headers and fields in which programs name their sessions.
func (x *exchange) namedIdentity() identity {
	header := func(names ...string) string {
		for _, name := range names {
			if value := x.r.Header.Get(name); value != "" {
				return value
			}
		}
		return ""
	}
	codexBody := x.request.Field("client_metadata")
	claudeBody := gjson.Parse(x.request.Field("metadata").Get("user_id").Str)
	session := cmp.Or(
		x.request.Field("session_id").String(),
		header("X-Session-Id", "X-Claude-Code-Session-Id", "X-Opencode-Session-Id", "Session-Id", "Session_id", "X-Session-Affinity"),
		codexBody.Get("session_id").Str,
		claudeBody.Get("session_id").Str,
	)
	agent := cmp.Or(header("X-Doomstop-Agent-Id", "X-Claude-Code-Agent-Id"), codexBody.Get("thread_id").Str)
	if header("Session-Id", "Session_id") != "" {
		agent = cmp.Or(agent, header("Thread-Id", "Thread_id"))
	}
	if agent == session { // Codex names its root thread as it does the session
		agent = ""
	}
	// The ids are kept, and must not keep the body that they are a part of.
	id := identity{session: ownText(session), agent: ownText(agent)}
	if parent := header("X-Parent-Session-Id"); parent != "" && id.session != "" && parent != id.session {
		above, _ := x.linked(childLink, parent)
		id = identity{session: cmp.Or(above.session, ownText(parent)), agent: id.session}
		x.link(childLink, id.agent, link{identity: id})
	}
	return id
}

func ownText(text string) string { return strings.Clone(strings.ToValidUTF8(text, "\ufffd")) }

// identityFromHistory returns none until the model has called a tool.
func (x *exchange) identityFromHistory() identity {
	if earlier, _ := x.linked(replyLink, x.request.Continues); earlier.session != "" {
		return earlier.identity
	}
	firstCall, found := x.request.FirstCallID()
	if !found {
		return identity{}
	}
	id := x.derivedIdentity(firstCall)
	if x.g.agents.Contains(x.subjectOf(id)) {
		return id
	}
	// A framework that trims or summarises its history has lost the first call, but not the last.
	for _, m := range x.tail.After {
		for _, result := range m.Results {
			if issuer, known := x.linked(callLink, result.CallID); known {
				return issuer.identity
			}
		}
	}
	return id
}

// derivedIdentity is the same on every gateway, and differs for two runs of one prompt. It takes
// only the call's id, since agents rewrite the arguments that they send back.
func (x *exchange) derivedIdentity(firstCall string) identity {
	cause := []string{x.key.Tenant, x.key.KeyID, x.request.Conversation()}
	if x.request.Conversation() == "" {
		cause = append(cause, x.request.FirstPrompt(), firstCall)
	}
	return identity{session: "run-" + events.DeriveID(cause...)[:24]}
}

// minRandomID is the length from which a run of letters and digits is taken to be random.
const minRandomID = 16

// unique reports whether a call's id is random. Some providers number their calls afresh in
// every reply.
func unique(call provider.ToolCall) bool {
	words := strings.FieldsFunc(call.ID, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, word := range words {
		if len(word) >= minRandomID && !strings.Contains(call.Tool, word) {
			return true
		}
	}
	return false
}

// identifier makes a name from outside fit in an event, keeping different names different.
func identifier(name string) string {
	if len(name) <= events.MaxIdentifier {
		return name
	}
	return strings.ToValidUTF8(name[:events.MaxIdentifier/2], "") + "~" + events.DeriveID(name)
}
