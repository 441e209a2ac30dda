package gateway

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// passFree forwards a request that costs nothing. A stored object may be at any upstream that
// speaks the API, so each is asked in turn.
func (c *caller) passFree() *refusal {
	body, refusal := c.readBody()
	if refusal != nil {
		return refusal
	}
	model := cmp.Or(c.endpoint.Model, gjson.GetBytes(body, "model").Str)
	upstreams, refusal := c.upstreamsToAsk(model)
	if refusal != nil {
		return refusal
	}
	var response *http.Response
	var whole string
	for _, u := range upstreams {
		if response, whole, refusal = c.fetch(u, model, string(body)); refusal != nil {
			return refusal
		}
		if response.StatusCode != http.StatusNotFound || !c.endpoint.NamesObject() {
			break
		}
	}
	c.sendWhole(response, whole)
	return nil
}

func (c *caller) upstreamsToAsk(model string) ([]*upstream, *refusal) {
	if model != "" {
		u, refusal := c.config.upstreamFor(c.api, model)
		return []*upstream{u}, refusal
	}
	speakers := slices.DeleteFunc(slices.Clone(c.config.upstreams), func(u *upstream) bool { return !u.speaks(c.api) })
	if len(speakers) == 0 { // a list of models is still of use
		return c.config.upstreams[:1], nil
	}
	return speakers, nil
}

func (c *caller) fetch(u *upstream, model, body string) (*http.Response, string, *refusal) {
	ctx, cancel := context.WithTimeoutCause(c.r.Context(), u.Timeout, errSilent)
	defer cancel()
	response, err := c.roundTrip(ctx, u, model, []string{body})
	if err != nil {
		return nil, "", c.upstreamFailed(ctx, u, err)
	}
	defer response.Body.Close()
	whole, err := c.readWhole(u, response)
	if err != nil {
		return nil, "", c.upstreamFailed(ctx, u, err)
	}
	return response, whole, nil
}

// passUncounted forwards a request whose cost the gateway cannot tell, if an operator has listed
// its path and no budget depends on it.
func (c *caller) passUncounted() *refusal {
	u, listed := c.config.upstreamPassing(c.path)
	if u == nil {
		return refuse(http.StatusNotFound, "unmetered_path", "this gateway cannot meter %s %.80q, so it does not forward it. "+
			"An operator can list it under an upstream's uncounted_paths, for keys with no budget", c.r.Method, c.r.URL.Path)
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), patience)
	defer cancel()
	x := &exchange{caller: c}
	var err error
	if x.settings, err = c.g.ledger.Settings(ctx, c.key.Tenant); err != nil {
		return x.unreserved(err, 0)
	}
	if x.budgetedFor(policy.AnyModel) {
		return refuse(http.StatusNotFound, "unmetered_path", "this gateway cannot meter %s %.80q, so a key with a budget cannot use it", c.r.Method, c.r.URL.Path)
	}
	body, refusal := c.readBody()
	if refusal != nil {
		return refusal
	}

	used := x.event(events.Usage, newID())
	used.Step = events.Step(used.ID)
	used.Model = identifier("uncounted:" + listed)
	used.Cost = new(events.Money)
	used.Estimated = true
	c.g.emit(used)
	c.g.metrics.uncounted.Inc()
	c.endpoint = wire.Endpoint{API: c.api, Path: wire.Path{Pattern: c.path}}
	return c.pipe(u, string(body))
}

// pipe passes a reply of any kind and size on as it comes.
func (c *caller) pipe(u *upstream, body string) *refusal {
	ctx, cancel := context.WithCancelCause(c.r.Context())
	defer cancel(nil)
	silence := time.AfterFunc(u.Timeout, func() { cancel(errSilent) })
	defer silence.Stop()
	response, err := c.roundTrip(ctx, u, "", []string{body})
	if err != nil {
		return c.upstreamFailed(ctx, u, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 { // an error may quote the upstream's key
		whole, err := c.readWhole(u, response)
		if err != nil {
			return c.upstreamFailed(ctx, u, err)
		}
		c.sendWhole(response, whole)
		return nil
	}
	c.begin(response)
	reply := &watchedBody{response.Body, func() { silence.Reset(u.Timeout) }}
	if _, err := io.Copy(passer{c, u}, reply); err != nil {
		panic(http.ErrAbortHandler) // so that the agent cannot take what it has for a whole reply
	}
	return nil
}

// A passer sends the caller what an upstream has said, at once.
type passer struct {
	to   *caller
	from *upstream
}

func (p passer) Write(said []byte) (int, error) {
	p.to.write(p.from.scrub(string(said)))
	p.to.flush()
	return len(said), nil
}
