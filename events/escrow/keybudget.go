package escrow

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
)

const (
	keyBudgetVersion = 1
	// keyBudgetKey sets a change to a key's budget apart from the totals in their topic.
	keyBudgetKey = "key-budget"
)

// A KeyBudget is a limit that a key id has of its own, beside those of the policy. It is always
// enforced. The zero value is no limit.
type KeyBudget struct {
	Limit    events.Money `json:"limit_usd,omitzero"`
	Reset    Reset        `json:"limit_reset,omitzero"`
	Timezone string       `json:"timezone,omitzero"`
}

// Limits reports whether there is a limit. It may be one of nothing.
func (b KeyBudget) Limits() bool { return b.Reset != "" }

// Budget returns it as the budget of a key.
func (b KeyBudget) Budget(keyID string) Budget {
	return Budget{KeyID: keyID, Limit: b.Limit, Reset: b.Reset.In(b.Timezone), IncludeBYOK: true, Own: true}
}

// Check returns what is wrong with the budget, in words for whoever wrote it.
func (b KeyBudget) Check() error {
	if b == (KeyBudget{}) {
		return nil
	}
	if !slices.Contains(Resets(), b.Reset) {
		return fmt.Errorf("limit_reset must be one of %v", Resets())
	}
	if b.Limit < 0 {
		return errors.New("limit_usd must not be negative")
	}
	if _, err := LoadZone(b.Timezone); err != nil {
		return errors.New("timezone must be a name such as Europe/Berlin")
	}
	return nil
}

// A KeyBudgetChange gives a key id a budget of its own, or takes it away. It travels in the totals
// topic, where the tenant's claims do. It is written before any gateway is told of it, so the fleet
// fold knows of the budget before the first claim that relies on it.
type KeyBudgetChange struct {
	Version int       `json:"version"`
	Tenant  string    `json:"tenant"`
	KeyID   string    `json:"key_id"`
	Budget  KeyBudget `json:"budget"`
	// Seq orders the changes of one key id. One that is not above the last has no effect.
	Seq int64 `json:"seq"`
}

// Record returns the change as a record of the totals topic.
func (c KeyBudgetChange) Record() stream.Record {
	c.Version = keyBudgetVersion
	return stream.Record{Key: []byte(keyBudgetKey), Value: versioned.Encode(c)}
}

// Home returns the change's partition, which is that of its tenant's totals.
func (c KeyBudgetChange) Home(partitions int) int { return stream.Home(c.Tenant, partitions) }

// IsKeyBudgetChange reports whether a record of the totals topic is meant as one.
func IsKeyBudgetChange(record *stream.Record) bool { return string(record.Key) == keyBudgetKey }

// DecodeKeyBudgetChange reads a change.
func DecodeKeyBudgetChange(data []byte) (*KeyBudgetChange, error) {
	var c KeyBudgetChange
	if err := versioned.Decode("a key's budget", data, &c, &c.Version, keyBudgetVersion); err != nil {
		return nil, err
	}
	if c.Tenant == "" || c.KeyID == "" {
		return nil, errors.New("a key's budget must name its tenant and key")
	}
	return &c, c.Budget.Check()
}
