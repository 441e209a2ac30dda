// Package keys owns the secrets that say who is calling, for the gateway and the API alike. Some come
// from a file. The others are made at run time, and live in the keys topic. Both are kept only as digests.
package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/doomstop/doomstop/events"
)

// MaxModels is how many models a key may list.
const MaxModels = 64

// Role is what a key may do.
type Role string

const (
	// Agent sends events, calls models through the gateway, and reads what it sees.
	Agent Role = "agent"
	// Admin also makes keys and takes actions, within its tenant.
	Admin Role = "admin"
	// Operator does all that for every tenant.
	Operator Role = "operator"
)

// State says whether a key works.
type State string

const (
	Active  State = "active"
	Expired State = "expired"
	Revoked State = "revoked"
)

// A Key is what is known of a secret.
type Key struct {
	// ID is the start of the secret's digest, which names the key and gives nothing away.
	ID string `json:"id"`
	// Name says who holds it. Its actions are recorded under that.
	Name   string `json:"name,omitzero"`
	Role   Role   `json:"role"`
	Tenant string `json:"tenant,omitzero"`
	// KeyID is what budgets know it by, and all that it may charge or see. Several keys may have the same.
	KeyID string `json:"key_id,omitzero"`

	// Content lets an agent's key see arguments and outputs, as the other roles do.
	Content bool `json:"content,omitzero"`
	// Unattended says that no prompt sent with it is a person's.
	Unattended bool `json:"unattended,omitzero"`
	// Models, unless it is empty, has all that the gateway lets it call. In each, * stands for any text.
	Models  []string  `json:"models,omitempty"`
	Expires time.Time `json:"expires_at,omitzero"`

	Created Act `json:"created,omitzero"`
	Revoked Act `json:"revoked,omitzero"`

	// Request is a hash of what names the request that made the key, or 0.
	Request uint64 `json:"-"`

	digest digest
}

// An Act is who did something to a key, when and why.
type Act struct {
	Time time.Time `json:"time"`
	By   string    `json:"by"`
	Why  string    `json:"why"`
}

// Account is who pays for what the key is used for.
func (k *Key) Account() events.Account { return events.Account{Tenant: k.Tenant, KeyID: k.KeyID} }

// State returns the key's state at a time.
func (k *Key) State(now time.Time) State {
	switch {
	case !k.Revoked.Time.IsZero():
		return Revoked
	case !k.Expires.IsZero() && !now.Before(k.Expires):
		return Expired
	}
	return Active
}

// MayCall reports whether the key may be used for a model.
func (k *Key) MayCall(model string) bool {
	return len(k.Models) == 0 || slices.ContainsFunc(k.Models, func(pattern string) bool { return matches(pattern, model) })
}

func matches(pattern, name string) bool {
	fixed, pattern, open := strings.Cut(pattern, "*")
	name, found := strings.CutPrefix(name, fixed)
	if !found || !open {
		return found && name == ""
	}
	for {
		fixed, pattern, open = strings.Cut(pattern, "*")
		if !open {
			return strings.HasSuffix(name, fixed)
		}
		if _, name, found = strings.Cut(name, fixed); !found {
			return false
		}
	}
}

// Check returns why a key must not be made, in words for whoever asked.
func (k *Key) Check() error {
	switch {
	case k.Role != Agent && k.Role != Admin && k.Role != Operator:
		return errors.New("role must be agent, admin or operator")
	case k.Role == Operator && k.Tenant != "":
		return errors.New("an operator's key is for every tenant, so it names none")
	case k.Role != Operator && k.Tenant == "":
		return errors.New("the key needs a tenant")
	case k.Role != Agent && k.KeyID != "":
		return errors.New("only an agent's key has a key_id")
	case len(k.Models) > 0 && k.KeyID == "":
		return errors.New("models need a key_id, without which a key cannot use the gateway")
	case len(k.Models) > MaxModels:
		return fmt.Errorf("a key may list at most %d models; * stands for any text", MaxModels)
	case slices.Contains(k.Models, ""):
		return errors.New("a model's name is empty")
	case strings.ContainsAny(k.Tenant+k.KeyID, "*?"):
		return errors.New("tenant and key_id are names, and must not hold * or ?")
	}
	for _, name := range append([]string{k.Name, k.Tenant, k.KeyID}, k.Models...) {
		if len(name) > events.MaxIdentifier || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("a name must be one line of UTF-8 text, of at most %d bytes", events.MaxIdentifier)
		}
	}
	return nil
}
