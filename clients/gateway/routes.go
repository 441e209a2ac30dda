package gateway

import (
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/apis"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// ServeHTTP serves the model APIs, with or without /v1 or /api/v1 before their paths.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.serving.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer g.serving.RUnlock()
	path := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/api"), "/")
	for strings.HasPrefix(path, "/v1/") { // Anthropic's SDKs add one to the base URL that the others take
		path = strings.TrimPrefix(path, "/v1")
	}
	c := &caller{g: g, config: g.config.Load(), w: w, r: r, api: apiAt(path, r.Header)}
	defer c.releaseMemory()
	done, refusal := c.authenticate()
	if refusal != nil {
		c.refuse(refusal)
		return
	}
	defer done()
	switch refusal := c.serve(path); {
	case refusal == nil:
	case c.revoked():
		c.refuse(revokedKey())
	default:
		c.refuse(refusal)
	}
}

// apiAt returns the API in whose shape a request is answered.
func apiAt(path string, header http.Header) wire.API {
	for _, api := range apis.All() {
		if strings.HasPrefix(path, api.Route().Path) {
			return api
		}
	}
	for _, api := range apis.All() {
		if header.Get(api.Route().OwnHeader) != "" {
			return api
		}
	}
	return apis.All()[0]
}

func (c *caller) serve(path string) *refusal {
	route := c.api.Route()
	switch method := c.r.Method; {
	case strings.EqualFold(c.r.Header.Get("Upgrade"), "websocket"): // at this status Codex falls back on HTTP
		return refuse(http.StatusUpgradeRequired, "unmetered_path", "this gateway cannot meter a WebSocket; use HTTP")
	case method == http.MethodPost && path == route.Path:
		return serveExchange(c)
	case method == http.MethodPost && path == route.CountPath && path != "":
		return c.countTokens(path)
	case method == http.MethodGet && path == "/models":
		return c.listModels(path)
	}
	var served []string
	for _, api := range apis.All() {
		served = append(served, "/v1"+api.Route().Path)
	}
	return refuse(http.StatusNotFound, "unmetered_path", "this gateway cannot meter %s %.80q, so it does not forward it; it serves POST %s",
		c.r.Method, c.r.URL.Path, strings.Join(served, ", "))
}

func (c *caller) countTokens(path string) *refusal {
	body, refusal := c.readBody()
	if refusal != nil {
		return refusal
	}
	u, refusal := c.config.upstreamFor(c.api, gjson.GetBytes(body, "model").Str)
	if refusal != nil {
		return refusal
	}
	return c.passOn(u, path, []string{string(body)})
}

// listModels asks the first upstream that speaks the caller's API, or else the first of all.
func (c *caller) listModels(path string) *refusal {
	for _, u := range c.config.upstreams {
		if u.speaks(c.api) {
			return c.passOn(u, path, nil)
		}
	}
	return c.passOn(c.config.upstreams[0], path, nil)
}

// passOn forwards a request that costs nothing.
func (c *caller) passOn(u *upstream, path string, body []string) *refusal {
	ctx, cancel := context.WithTimeoutCause(c.r.Context(), u.Timeout, errSilent)
	defer cancel()
	response, err := c.roundTrip(ctx, u, path, body)
	if err != nil {
		return c.upstreamFailed(ctx, u, err)
	}
	defer response.Body.Close()
	whole, err := c.readWhole(u, response)
	if err != nil {
		return c.upstreamFailed(ctx, u, err)
	}
	c.sendWhole(response, whole)
	return nil
}
