package access

import (
	"cmp"
	"context"
	"errors"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/keys"
)

// A Grant is what a request may see and do. The zero value sees nothing.
type Grant struct {
	// ID is the key's, or empty for a request that has none on a server that needs none.
	ID string `json:"id"`
	// Name is what actions are recorded under.
	Name   string `json:"name"`
	Tenant string `json:"tenant,omitzero"`
	// KeyID binds the request to one of the tenant's keys: it charges and sees no other.
	KeyID string `json:"key_id,omitzero"`
	// An Operator sees every tenant and acts on all. An Admin acts within Tenant.
	Operator bool `json:"operator"`
	Admin    bool `json:"admin,omitzero"`
	// Content is whether timelines may show arguments and outputs.
	Content bool `json:"content"`
	// Unattended says that no turn sent with the key is a person's.
	Unattended bool `json:"unattended,omitzero"`
}

func grantOf(key keys.Key) Grant {
	return Grant{
		ID:         key.ID,
		Name:       cmp.Or(key.Name, "key "+key.ID),
		Tenant:     key.Tenant,
		KeyID:      key.KeyID,
		Operator:   key.Role == keys.Operator,
		Admin:      key.Role == keys.Admin,
		Content:    key.Content || key.Role != keys.Agent,
		Unattended: key.Unattended,
	}
}

// Sees reports whether the grant covers a tenant. Only operators see fleet-wide records, which have none.
func (g Grant) Sees(tenant string) bool { return g.Operator || tenant != "" && tenant == g.Tenant }

// SeesKey reports whether the grant covers a key of a tenant that it sees.
func (g Grant) SeesKey(keyID string) bool { return g.KeyID == "" || g.KeyID == keyID }

// Acts reports whether the grant may take actions, on the tenants that it sees.
func (g Grant) Acts() bool { return g.Operator || g.Admin }

// Narrow returns the tenant that a question is limited to, given the one that was asked for.
// Empty means all. It reports false for a tenant that the grant does not cover.
func (g Grant) Narrow(asked string) (tenant string, allowed bool) {
	if g.Operator {
		return asked, true
	}
	return g.Tenant, g.Sees(cmp.Or(asked, g.Tenant))
}

// Attribute charges an event that names no tenant or key to the grant's own.
func (g Grant) Attribute(e *events.Event) {
	if e.Tenant == events.Default && !g.Operator {
		e.Tenant = g.Tenant
	}
	if e.KeyID == events.Default && g.KeyID != "" {
		e.KeyID = g.KeyID
	}
	mayBePerson := e.Source == events.Human || e.Source == events.Unknown
	if g.Unattended && mayBePerson {
		e.Source = events.Agent
	}
}

// Who is the callers that a route is for. Each includes those before it, so the zero value is the fewest.
type Who int

const (
	Operators Who = iota
	// Admins act within their own tenant, so the route must keep to the tenant of the request.
	Admins
	// Tenants are keys that see all of one tenant.
	Tenants
	// AnyKey includes those that are bound to a key id, so the route must keep to that too.
	AnyKey
)

// Admits returns why a route is not for a grant, or nil.
func (who Who) Admits(g Grant) error {
	switch {
	case g.Operator:
	case who == Operators:
		return errors.New("this needs an operator's key")
	case who == Admins && !g.Admin:
		return errors.New("this needs the key of an operator, or of the tenant's admin")
	case who == Tenants && g.KeyID != "":
		return errors.New("this shows all of a tenant, and the key is bound to one key id")
	}
	return nil
}

type grantKey struct{}

// From returns the grant of a request that came through API or Pages.
func From(ctx context.Context) Grant {
	grant, _ := ctx.Value(grantKey{}).(Grant)
	return grant
}
