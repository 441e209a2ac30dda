package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events/stream"
)

// Balances holds the latest balance of each account, from records of the balances topic. The zero
// value is ready.
type Balances struct {
	latest map[[2]string]*Balance
}

// Add takes in a record. Records may repeat, and come in any order. One with no value removes its account.
func (b *Balances) Add(record *stream.Record) error {
	if len(record.Value) == 0 {
		tenant, keyID, _ := ParseAccountKey(record.Key)
		delete(b.latest, [2]string{tenant, keyID})
		return nil
	}
	balance, err := DecodeBalance(record.Value)
	if err != nil {
		return err
	}
	b.Put(balance)
	return nil
}

// Put takes in a balance, unless a later one of its account is known.
func (b *Balances) Put(balance *Balance) {
	if b.latest == nil {
		b.latest = map[[2]string]*Balance{}
	}
	known := b.Of(balance.Tenant, balance.KeyID)
	if known == nil || !balance.Before(known) {
		b.latest[[2]string{balance.Tenant, balance.KeyID}] = balance
	}
}

// Of returns an account's balance, or nil.
func (b *Balances) Of(tenant, keyID string) *Balance { return b.latest[[2]string{tenant, keyID}] }

// All returns the balances by tenant and key.
func (b *Balances) All() []*Balance {
	return slices.SortedFunc(maps.Values(b.latest), func(x, y *Balance) int {
		return cmp.Or(cmp.Compare(x.Tenant, y.Tenant), cmp.Compare(x.KeyID, y.KeyID))
	})
}
