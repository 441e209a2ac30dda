package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/fleet"
)

// Allowance is what one gateway holds of a key's credit.
type Allowance struct {
	Gateway string       `json:"gateway"`
	Tenant  string       `json:"tenant"`
	KeyID   string       `json:"key_id"`
	Held    events.Money `json:"held_usd"`
	// InUse is the part that requests had reserved or spent when the gateway was last Heard.
	InUse events.Money `json:"in_use_usd"`
	Heard time.Time    `json:"heard_at"`
	// Silent is set for a gateway that has died, or is paused or cut off.
	Silent bool `json:"silent"`
}

// Allowances lists what gateways hold, by tenant, key and gateway.
func (s *Service) Allowances(ctx context.Context, filter AccountFilter) ([]Allowance, error) {
	var balances []*fleet.Balance
	err := consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) { balances = slices.Collect(book.Lending()) })
	if err != nil {
		return nil, err
	}
	balances = slices.DeleteFunc(balances, func(b *fleet.Balance) bool { return !filter.picks(b.Tenant, b.KeyID) })
	slices.SortFunc(balances, func(a, b *fleet.Balance) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.KeyID, b.KeyID))
	})
	var held []Allowance
	for _, b := range balances {
		for _, gateway := range slices.Sorted(maps.Keys(b.Allowances)) {
			a := b.Allowances[gateway]
			if a.Held() == 0 {
				continue
			}
			heard := time.UnixMilli(a.Heard).UTC()
			held = append(held, Allowance{
				Gateway: gateway,
				Tenant:  b.Tenant,
				KeyID:   b.KeyID,
				Held:    a.Held(),
				InUse:   a.InUse,
				Heard:   heard,
				Silent:  a.Ended || s.Now().Sub(heard) > fleet.Silence,
			})
		}
	}
	return held, nil
}

// Release frees what a gateway holds of the accounts that the filter picks.
func (s *Service) Release(ctx context.Context, actor Actor, gateway string, filter AccountFilter) error {
	held, err := s.Allowances(ctx, filter)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(held, func(a Allowance) bool { return a.Gateway == gateway }) {
		return refuse(ErrNotFound, "no gateway of that name holds anything here; `doomstop budget allowances` lists those that do")
	}
	return s.submit(ctx, actor, admin.Entry{Kind: admin.Release, Gateway: gateway, Tenant: filter.Tenant, KeyID: filter.KeyID})
}
