package gateway

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/apis"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// ServeHTTP serves the model APIs, under any of the prefixes that SDKs put before their paths.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.traffic.enter() {
		panic(http.ErrAbortHandler)
	}
	defer g.traffic.leave()
	c := &caller{g: g, config: g.config.Load(), w: w, r: r}
	c.prefix, c.path = splitPrefix(r.URL.Path)
	served := c.findEndpoint()
	defer c.releaseMemory()
	done, refusal := c.authenticate()
	if refusal != nil {
		c.refuse(refusal)
		return
	}
	defer done()
	switch refusal := c.serve(served); {
	case refusal == nil:
	case c.revoked():
		c.refuse(c.revokedKey())
	default:
		c.refuse(refusal)
	}
}

// A prefix is what a caller's base URL, or its SDK, has put before an API's path.
type prefix struct {
	version string
	// azure is the whole prefix if it is in Azure's form, which may name a deployment.
	azure      string
	deployment string
}

// prefixWords are the steps of a prefix that say nothing. A version, such as v1beta, is another.
var prefixWords = []string{"api", "anthropic", "openai"}

func isVersion(step string) bool {
	stage, found := strings.CutPrefix(step, "v1")
	return found && (stage == "" || stage == "beta" || stage == "alpha")
}

func splitPrefix(whole string) (p prefix, rest string) {
	whole = path.Clean(whole) // dots may have been escaped, and so left by the server
	rest = whole
	azure := strings.HasPrefix(whole, "/openai/")
	for {
		step, after, found := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
		switch {
		case found && isVersion(step):
			p.version = "/" + step
		case found && azure && step == "deployments" && p.deployment == "":
			p.deployment, after, _ = strings.Cut(after, "/")
		case found && slices.Contains(prefixWords, step):
		default:
			if azure {
				p.azure = strings.TrimSuffix(whole, rest)
			}
			return p, rest
		}
		rest = "/" + after
	}
}

// findEndpoint reports whether the gateway serves the request. If not, it still finds an API in
// whose shape to answer.
func (c *caller) findEndpoint() bool {
	all := apis.All()
	if own := slices.IndexFunc(all, c.showsAPI); own > 0 { // several APIs have paths such as /models
		all[0], all[own] = all[own], all[0]
	}
	c.api = all[0]
	for _, api := range all {
		if endpoint, found := wire.Match(api, c.r.Method, c.path); found {
			c.api = api
			c.endpoint = endpoint
			c.endpoint.Model = cmp.Or(endpoint.Model, c.prefix.deployment)
			return true
		}
	}
	return false
}

func (c *caller) showsAPI(api wire.API) bool {
	route := api.Route()
	return c.r.Header.Get(route.OwnHeader) != "" || slices.Contains(route.OwnVersions, c.prefix.version)
}

func (c *caller) serve(served bool) *refusal {
	name, value, _ := strings.Cut(c.endpoint.Needs, "=")
	switch {
	case strings.EqualFold(c.r.Header.Get("Upgrade"), "websocket"): // at this status Codex falls back on HTTP
		return refuse(http.StatusUpgradeRequired, "unmetered_path", "this gateway cannot meter a WebSocket; use HTTP")
	case name != "" && c.r.URL.Query().Get(name) != value:
		return refuse(http.StatusBadRequest, "unmetered_request", "this gateway can meter %.80q only with ?%s", c.r.URL.Path, c.endpoint.Needs)
	case served && c.endpoint.Use == wire.Free:
		return c.passFree()
	}
	if refusal := c.findOwnBudget(); refusal != nil {
		return refusal
	}
	if served {
		return serveExchange(c)
	}
	if len(c.holder.Models) > 0 { // the gateway cannot tell which model such a request is for
		return c.onlyListedModels("%.80q", c.r.URL.Path)
	}
	return c.passUncounted()
}
