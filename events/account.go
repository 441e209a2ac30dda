package events

import (
	"cmp"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/versioned"
)

// An Account is who pays: one of a tenant's keys or, with no KeyID, the tenant as a whole.
type Account struct {
	Tenant string `json:"tenant,omitzero"`
	KeyID  string `json:"key_id,omitzero"`
}

// Account is the key that the event is charged to.
func (e *Event) Account() Account { return Account{Tenant: e.Tenant, KeyID: e.KeyID} }

// Account is the key or the tenant that a budget's command is about.
func (c *Command) Account() Account { return Account{Tenant: c.Tenant, KeyID: c.KeyID} }

// WholeTenant is the account in which all the keys of this one's tenant add up.
func (a Account) WholeTenant() Account { return Account{Tenant: a.Tenant} }

// Picks reads the account as a filter, in which an empty field matches any name.
func (a Account) Picks(other Account) bool {
	return (a.Tenant == "" || a.Tenant == other.Tenant) && (a.KeyID == "" || a.KeyID == other.KeyID)
}

// Compare orders accounts by tenant, and then by key.
func (a Account) Compare(other Account) int {
	return cmp.Or(cmp.Compare(a.Tenant, other.Tenant), cmp.Compare(a.KeyID, other.KeyID))
}

// RecordKey is the account's key in the stops and balances topics.
func (a Account) RecordKey() []byte { return versioned.Encode([]string{a.Tenant, a.KeyID}) }

// ParseAccountKey undoes RecordKey.
func ParseAccountKey(key []byte) (account Account, ok bool) {
	var names [2]string
	err := json.Unmarshal(key, &names)
	return Account{Tenant: names[0], KeyID: names[1]}, err == nil
}
