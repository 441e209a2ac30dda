// Package access decides who may use the HTTP API and the console, and which tenants
// they see. Either every request needs a key, or the server is for this
// machine alone, and must also be safe from the web pages that its browser has open.
package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/processor/keys"
)

// loopbackName is recorded for the actions taken through a server without tokens.
const loopbackName = "localhost"

// A Guard checks requests. The zero value needs no keys: whoever is on this machine is an operator.
type Guard struct {
	RequireKeys bool
	Keyring     keys.Ring

	path string // of the tokens file, if there is one
}

// Listen binds an address, which must be loopback unless keys are required.
func (g *Guard) Listen(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--http %s: %w", address, err)
	}
	if !g.RequireKeys && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("--http %s is open to other machines, so it needs keys. Pass --require-keys and use `doomstop key create`, or pass --tokens from `doomstop token`, or listen on 127.0.0.1", address)
	}
	return net.Listen("tcp", resolved.String())
}

// API guards a handler for programs, which send a bearer token.
func (g *Guard) API(next http.Handler) http.Handler { return g.guard(next, false) }

// Pages guards a handler for browsers. They ask for a user name, which is
// ignored, and a password, which is the key. A bearer token works too. API does not take
// passwords, since a browser would add them to requests that other sites make.
func (g *Guard) Pages(next http.Handler) http.Handler { return g.guard(next, true) }

func (g *Guard) guard(next http.Handler, pages bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, why string) {
			if pages { // a person reads it
				http.Error(w, why, status)
			} else {
				Refuse(w, status, why)
			}
		}
		serve := func(ctx context.Context, grant Grant) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, grantKey{}, grant)))
		}
		secret := presented(r, pages)
		switch {
		case g.RequireKeys:
		case !loopbackHost(r.Host):
			refuse(http.StatusForbidden, "a server that needs no keys answers only to localhost and loopback addresses; use one, or start it with --require-keys or --tokens")
			return
		case crossOrigin(r, pages):
			refuse(http.StatusForbidden, "a server that needs no keys refuses requests from other origins")
			return
		case !keys.IsMade(secret): // whoever does send a key is held to it
			serve(r.Context(), Grant{Name: loopbackName, Operator: true, Content: true})
			return
		}

		admission, err := g.Keyring.Admit(r.Context(), secret)
		switch {
		case err == nil:
			defer admission.Done()
			serve(admission.Context, grantOf(admission.Key))
		case errors.Is(err, keys.ErrUnread):
			w.Header().Set("Retry-After", "1")
			refuse(http.StatusServiceUnavailable, err.Error())
		case pages:
			w.Header().Set("WWW-Authenticate", `Basic realm="doomstop: the password is your key", charset="UTF-8"`)
			refuse(http.StatusUnauthorized, "Sign in with any user name. The password is a key from `doomstop key create`, or a token from `doomstop token`.")
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="doomstop"`)
			refuse(http.StatusUnauthorized, err.Error()+"; send one from `doomstop key create` or `doomstop token` as Authorization: Bearer KEY")
		}
	})
}

// MayAct returns why a request that came through API or Pages may not take an action, or nil.
func (g *Guard) MayAct(r *http.Request) error {
	proxied := r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	switch {
	case !From(r.Context()).Acts():
		return Admins.Admits(From(r.Context()))
	case !g.RequireKeys && proxied:
		return errors.New("a server that needs no keys takes no action through a proxy; start it with --require-keys or --tokens")
	case new(http.CrossOriginProtection).Check(r) != nil:
		// A browser adds the password that it remembers to a form that any site posts.
		return errors.New("an action must come from the console's own pages, or from a program")
	}
	return nil
}

func presented(r *http.Request, pages bool) string {
	if _, password, ok := r.BasicAuth(); ok && pages {
		return strings.TrimSpace(password)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// loopbackHost defeats DNS rebinding, where another site's name is pointed at this machine.
func loopbackHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

// Origin is the scheme and host by which a request reached this server.
func Origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// crossOrigin lets a link from elsewhere open a page, which that site cannot read.
func crossOrigin(r *http.Request, pages bool) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		return !strings.EqualFold(origin, Origin(r))
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site == "" || site == "none" || site == "same-origin" {
		return false
	}
	return !pages || r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}

// Refuse answers with a status and {"error": why}.
func Refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, map[string]string{"error": strings.ToValidUTF8(why, "\ufffd")}) // fails only if the caller has gone
}
