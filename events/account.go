package events

import (
	"cmp"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/versioned"
)

// An Account is a tenant and a selector of its spend. With nothing but a Tenant, it selects all of it.
type Account struct {
	Tenant string `json:"tenant,omitzero"`
	// KeyID selects one key or, if the account is Shared, all that match it as a glob: a team.
	KeyID  string `json:"key_id,omitzero"`
	Shared bool   `json:"shared,omitzero"`
	// Model, if set, selects the models that match it as a glob.
	Model string `json:"model,omitzero"`
}

// Account is the key that the event is charged to.
func (e *Event) Account() Account { return Account{Tenant: e.Tenant, KeyID: e.KeyID} }

// Account is the key or the tenant that a budget's command is about.
func (c *Command) Account() Account { return Account{Tenant: c.Tenant, KeyID: c.KeyID} }

// WholeTenant is the account in which all the keys of this one's tenant add up.
func (a Account) WholeTenant() Account { return Account{Tenant: a.Tenant} }

// Key is the account of all models, for one that selects a key's spend on some.
func (a Account) Key() Account { return Account{Tenant: a.Tenant, KeyID: a.KeyID} }

// Plain reports whether the account is all of one key's spend, or all of a tenant's. Those are always
// kept, and any other only while a budget limits it.
func (a Account) Plain() bool { return !a.Shared && a.Model == "" }

// IsKey reports whether the account is all of one key's spend.
func (a Account) IsKey() bool { return a.Plain() && a.KeyID != "" }

// Picks reads the account as a filter, in which an empty field matches anything.
func (a Account) Picks(other Account) bool {
	sameKeys := (a.KeyID == "" || a.KeyID == other.KeyID) && (!a.Shared || other.Shared)
	return (a.Tenant == "" || a.Tenant == other.Tenant) && sameKeys && (a.Model == "" || a.Model == other.Model)
}

// Compare orders accounts by tenant, then by key, and then by model.
func (a Account) Compare(other Account) int {
	return cmp.Or(
		cmp.Compare(a.Tenant, other.Tenant),
		cmp.Compare(a.KeyID, other.KeyID),
		cmp.Compare(a.sharing(), other.sharing()),
		cmp.Compare(a.Model, other.Model),
	)
}

func (a Account) sharing() string {
	if a.Shared {
		return "shared"
	}
	return ""
}

// Who names the account within its tenant, in a sentence: such as "team eng-* on claude-opus-*".
func (a Account) Who() string {
	who := "key " + a.KeyID
	if a.Shared {
		who = "team " + a.KeyID
	} else if a.KeyID == "" {
		who = "tenant " + a.Tenant
	}
	if a.Model != "" {
		who += " on " + a.Model
	}
	return who
}

// Names returns the parts that tell the account from all others. A Plain one has two.
func (a Account) Names() []string {
	if a.Plain() {
		return []string{a.Tenant, a.KeyID}
	}
	return []string{a.Tenant, a.KeyID, a.sharing(), a.Model}
}

// AccountNamed undoes Names.
func AccountNamed(names []string) Account {
	var all [4]string
	copy(all[:], names)
	return Account{Tenant: all[0], KeyID: all[1], Shared: all[2] != "", Model: all[3]}
}

// RecordKey is the account's key in the stops and balances topics.
func (a Account) RecordKey() []byte { return versioned.Encode(a.Names()) }

// ParseAccountKey undoes RecordKey.
func ParseAccountKey(key []byte) (account Account, ok bool) {
	var names []string
	err := json.Unmarshal(key, &names)
	return AccountNamed(names), err == nil && len(names) >= 2
}
