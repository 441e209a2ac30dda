package processor

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/fleet"
)

// Balances holds the latest balance of each account, from records of the balances topic.
// The zero value is ready, and safe for concurrent use.
type Balances struct {
	mu     sync.Mutex
	latest map[[2]string]*fleet.Balance
}

// Add takes in a record. Records may repeat, and come in any order.
func (b *Balances) Add(record *stream.Record) error {
	balance, err := fleet.DecodeBalance(record.Value)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest == nil {
		b.latest = map[[2]string]*fleet.Balance{}
	}
	if key := [2]string{balance.Tenant, balance.KeyID}; b.latest[key] == nil || b.latest[key].Seq <= balance.Seq {
		b.latest[key] = balance
	}
	return nil
}

// All returns the balances by tenant and key.
func (b *Balances) All() []*fleet.Balance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.latest), func(x, y *fleet.Balance) int {
		return cmp.Or(cmp.Compare(x.Tenant, y.Tenant), cmp.Compare(x.KeyID, y.KeyID))
	})
}
