package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/chat"
	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/server/access"
)

const (
	// maxBody bounds a request, a whole reply, and one line of a stream.
	maxBody     = 32 << 20
	bodyTimeout = 2 * time.Minute
	// patience is how long a request waits for a balance before it gets 503.
	patience = 3 * time.Second
)

// An exchange is one chat request on its way through. Only its handler's goroutine
// touches it, but for the atomic fields.
type exchange struct {
	g         *Gateway
	id        string
	key       owner
	request   *chat.Request
	settings  *policy.Settings
	sessionID string
	session   *session // nil for a request that names none
	final     bool     // this is a stopped session's last turn

	bound   chat.Tokens
	priced  events.Money // the worst case at the policy's prices
	dearest string       // the model that it was priced at
	charge  *ledger.Charge

	began    time.Time
	status   int
	reply    chat.Reply
	complete bool // the reply was read to its end
	settled  bool
	// sent: the upstream may have the request. abandoned: the gateway stopped listening.
	// ending: the reply has finished, and its usage is about to follow.
	sent, abandoned, ending atomic.Bool
}

// ServeHTTP serves the model API, with or without /v1 or /api/v1 before its paths.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	secret = strings.TrimSpace(secret)
	key, ok := g.config.keys[access.Digest(secret)]
	if !ok || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", "Bearer")
		g.answer(w, refuse(http.StatusUnauthorized, "invalid_api_key", "send a key of this gateway as `Authorization: Bearer KEY`; the provider's own key does not work here"))
		return
	}
	path := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api"), "/v1"), "/")
	switch r.Method + " " + path {
	case "POST /chat/completions":
		x := &exchange{g: g, id: strings.ToLower(rand.Text()), key: key}
		if refusal := x.admit(w, r); refusal != nil {
			x.returnFinalTurn()
			g.answer(w, refusal)
			return
		}
		x.forward(w, r, secret)
	case "GET /models":
		g.listModels(w, r, secret)
	default:
		g.answer(w, refuse(http.StatusNotFound, "unmetered_path", "this gateway cannot meter that request, so it does not forward it; it serves POST /v1/chat/completions and GET /v1/models"))
	}
}

// admit reads the request, applies the session's commands to it and reserves its worst case.
func (x *exchange) admit(w http.ResponseWriter, r *http.Request) *refusal {
	body, refusal := readBody(w, r)
	if refusal != nil {
		return refusal
	}
	var err error
	if x.request, err = chat.ParseRequest(body); err != nil {
		return refuse(http.StatusBadRequest, "invalid_request_error", "%v", err)
	}
	if x.request.Unpriced != "" {
		return refuse(http.StatusBadRequest, "invalid_request_error", "this gateway cannot meter %.32q output; ask for text only", x.request.Unpriced)
	}
	x.sessionID = cmp.Or(x.request.SessionID, strings.ToValidUTF8(r.Header.Get("X-Session-Id"), "\ufffd"))
	if len(x.sessionID) > events.MaxIdentifier {
		return refuse(http.StatusBadRequest, "invalid_request_error", "the session id is %d bytes and the limit is %d", len(x.sessionID), events.MaxIdentifier)
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience+2*x.g.config.AwaitTimeout)
	defer cancel()
	if x.settings, err = x.g.ledger.Settings(ctx, x.key.Tenant); err != nil {
		return x.unreserved(err, 0)
	}
	if x.sessionID == "" {
		// A session of its own, so that unrelated requests never add up to a cap or a loop.
		x.sessionID = "request-" + x.id
	} else if refusal := x.enforce(ctx); refusal != nil {
		return refusal
	}
	x.request.CapOutput(x.g.config.Upstream.MaxTokensField, x.g.config.DefaultMaxTokens)
	x.request.AskForUsage()
	worst := x.worstCase()
	if x.charge, err = x.g.ledger.Reserve(ctx, worst); err != nil {
		return x.unreserved(err, *worst.Cost)
	}
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *refusal) {
	tooLarge := func() *refusal {
		return refuse(http.StatusRequestEntityTooLarge, "invalid_request_error", "the body is over the limit of %d MiB", maxBody>>20)
	}
	if r.ContentLength > maxBody {
		return nil, tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, refuse(http.StatusUnsupportedMediaType, "invalid_request_error", "send the body uncompressed")
	}
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only without a connection
	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), 1<<20)) + bytes.MinRead)
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge()
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "invalid_request_error", "the body did not arrive whole")
	}
	_ = deadlines.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

// event starts an event of this exchange. The exchange's id labels the step: a provider's
// own ids can repeat, and would then count once.
func (x *exchange) event(kind events.Type, id string) *events.Event {
	e := &events.Event{Type: kind, ID: id, SessionID: x.sessionID, Tenant: x.key.Tenant, KeyID: x.key.KeyID, Time: time.Now().UTC()}
	if kind == events.Usage || kind == events.ToolCall {
		e.Step = events.Step(x.id)
	}
	return e
}

// identifier makes a name from outside fit in an event, keeping different names different.
func identifier(name string) string {
	if len(name) <= events.MaxIdentifier {
		return name
	}
	return strings.ToValidUTF8(name[:events.MaxIdentifier/2], "") + "~" + events.DeriveID(name)
}
