package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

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
	key  events.Account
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
	sessionHeaders, agentHeaders := x.config.known.NamingHeaders()
	codexBody := x.request.Field("client_metadata")
	claudeBody := gjson.Parse(x.request.Field("metadata").Get("user_id").Str)
	session := cmp.Or(
		x.request.Field("session_id").String(),
		header("X-Session-Id"),
		header(sessionHeaders...),
		codexBody.Get("session_id").Str,
		claudeBody.Get("session_id").Str,
	)
	agent := cmp.Or(header("X-Doomstop-Agent-Id"), header(agentHeaders...), codexBody.Get("thread_id").Str)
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

// identityFromHistory returns none for a request that goes on from no other and has no call.
func (x *exchange) identityFromHistory() identity {
	earlier, continued := x.linked(replyLink, x.request.Continues)
	firstCall, hasCall := x.request.FirstCall()
	switch {
	case earlier.session != "":
		return earlier.identity
	case x.request.Conversation() != "" && (continued || hasCall):
		return x.derivedIdentity("")
	case hasCall && unique(firstCall):
		return x.identityFromCalls(firstCall)
	case x.request.Continues == "":
		return x.joinChain(hasCall)
	case continued || hasCall:
		return x.newSession()
	}
	return identity{}
}

func (x *exchange) identityFromCalls(first provider.ToolCall) identity {
	id := x.derivedIdentity(first.ID)
	if x.g.agents.Contains(x.subjectOf(id)) {
		return id
	}
	// A framework that trims or summarises its history has lost the first call, but not the last.
	// And a run may have had a session before its first call.
	for _, call := range slices.Concat(x.tail.Reply.Calls, []provider.ToolCall{first}) {
		if issuer, known := x.linked(callLink, call.ID); known {
			return issuer.identity
		}
	}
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

// unique reports whether a call's id is random. Some providers number their calls afresh in
// every reply, or name them after their tools.
func unique(call provider.ToolCall) bool {
	for word := range strings.FieldsFuncSeq(identifier(call.ID), func(r rune) bool { return classOf(r) == 0 }) {
		if looksRandom(word) && !strings.Contains(call.Tool, word) {
			return true
		}
	}
	return false
}

// looksRandom holds for a long word, and for a shorter one that keeps changing between digits,
// capitals and small letters.
func looksRandom(word string) bool {
	const long, short, leastChanges = 16, 8, 3
	changes := 0
	for i := 1; i < len(word); i++ {
		if classOf(rune(word[i])) != classOf(rune(word[i-1])) {
			changes++
		}
	}
	return len(word) >= long || len(word) >= short && changes >= leastChanges
}

func classOf(r rune) rune {
	switch {
	case unicode.IsDigit(r):
		return '0'
	case unicode.IsUpper(r):
		return 'A'
	case unicode.IsLetter(r):
		return 'a'
	}
	return 0
}

// identifier makes a name from outside fit in an event, keeping different names different.
func identifier(name string) string {
	if len(name) <= events.MaxIdentifier {
		return name
	}
	return strings.ToValidUTF8(name[:events.MaxIdentifier/2], "") + "~" + events.DeriveID(name)
}
