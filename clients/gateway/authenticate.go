package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/apis"
	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/processor/keys"
)

// offeredSecrets returns what is in each place that an SDK puts a key in. Some send a stale value in one of them.
func (c *caller) offeredSecrets() (offered []string) {
	if scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		offered = append(offered, token)
	}
	offered = append(offered, c.r.Header.Get(azureKeyHeader))
	for _, api := range apis.All() {
		route := api.Route()
		offered = append(offered, c.r.Header.Get(route.KeyHeader))
		if route.KeyParameter != "" && c.r.URL.RawQuery != "" {
			offered = append(offered, c.r.URL.Query().Get(route.KeyParameter))
		}
	}
	return offered
}

// authenticate finds the caller's key. Until done is called, the key's end also ends the request's context.
func (c *caller) authenticate() (done func(), _ *refusal) {
	cause := keys.ErrUnknown
	tried := map[string]bool{"": true}
	for _, secret := range c.offeredSecrets() {
		if secret = strings.TrimSpace(secret); tried[secret] {
			continue
		}
		tried[secret] = true
		admission, err := c.g.keys.Admit(c.r.Context(), secret)
		if err == nil {
			return c.use(secret, admission)
		}
		if !errors.Is(err, keys.ErrUnknown) {
			cause = err
		}
	}
	if errors.Is(cause, keys.ErrUnread) {
		return nil, refuse(http.StatusServiceUnavailable, "unavailable", "%v", cause).temporary()
	}
	c.w.Header().Set("WWW-Authenticate", "Bearer")
	if !errors.Is(cause, keys.ErrUnknown) {
		return nil, endedKey(cause)
	}
	return nil, refuse(http.StatusUnauthorized, "invalid_api_key",
		"send a key of this gateway, from `doomstop key create`, as `Authorization: Bearer KEY` or `x-api-key: KEY`; the provider's own key does not work here")
}

func (c *caller) use(secret string, admission *keys.Admission) (done func(), _ *refusal) {
	if admission.Key.KeyID == "" {
		admission.Done()
		return nil, refuse(http.StatusForbidden, "key_not_allowed", "this key has no key id to charge, so it cannot call models; make one with --key-id")
	}
	c.secret = secret
	c.holder = &admission.Key
	c.key = c.holder.Account()
	c.r = c.r.WithContext(admission.Context)
	return admission.Done, nil
}

// findOwnBudget waits for the keys topic, since a key from the file may have a budget there too.
func (c *caller) findOwnBudget() *refusal {
	if !c.g.keys.Loaded() {
		ctx, cancel := context.WithTimeout(c.r.Context(), patience)
		defer cancel()
		if c.g.keys.AwaitLoaded(ctx) != nil {
			return refuse(http.StatusServiceUnavailable, "unavailable", "%v", ledger.ErrUnknown).temporary()
		}
	}
	c.ownBudget = c.g.keys.BudgetOf(c.key).KeyBudget
	return nil
}

// checkModels refuses a request unless its key may call each model that could answer it.
func (c *caller) checkModels(models []string) *refusal {
	for _, model := range models {
		if !c.holder.MayCall(model) {
			return c.onlyListedModels("the model %.80q", model)
		}
	}
	return nil
}

func (c *caller) onlyListedModels(format, asked string) *refusal {
	return refuse(http.StatusForbidden, "model_not_allowed", "this key may not call "+format+"; its models are %.400s", asked, strings.Join(c.holder.Models, ", "))
}

// unattended reports whether the key says that no person ever writes a prompt with it.
func (c *caller) unattended() bool { return c.holder.Unattended }

// revoked reports whether the key has been revoked, or has expired, since the request began.
func (c *caller) revoked() bool { return keys.Ended(c.r.Context()) != nil }

func (c *caller) revokedKey() *refusal { return endedKey(keys.Ended(c.r.Context())) }

func endedKey(cause error) *refusal {
	return refuse(http.StatusUnauthorized, "invalid_api_key", "%v", cause)
}
