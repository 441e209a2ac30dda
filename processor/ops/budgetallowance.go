package ops

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Allowance is what one gateway holds of a key's credit.
type Allowance struct {
	Gateway string `json:"gateway"`
	events.Account
	Held events.Money `json:"held_usd"`
	// Unaccounted is the part that is kept for requests whose cost was lost in a crash, or never reported.
	Unaccounted events.Money `json:"unaccounted_usd"`
	// InUse is the part that requests had reserved or spent when the gateway was last Heard.
	InUse events.Money `json:"in_use_usd"`
	Heard time.Time    `json:"heard_at"`
	// Silent is set for a gateway that has died, or is paused or cut off.
	Silent bool `json:"silent"`

	unanswered bool // it has been released, and its gateway still has time to claim it again
}

// Allowances lists what gateways hold, by tenant, key and gateway.
func (s *Service) Allowances(ctx context.Context, filter events.Account) ([]Allowance, error) {
	var balances []*escrow.Balance
	err := consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) { balances = slices.Collect(book.Lending()) })
	if err != nil {
		return nil, err
	}
	balances = slices.DeleteFunc(balances, func(b *escrow.Balance) bool { return !filter.Picks(b.Account) })
	slices.SortFunc(balances, func(a, b *escrow.Balance) int { return a.Compare(b.Account) })
	var held []Allowance
	for _, b := range balances {
		listed := map[string]bool{} // what a gateway has left unaccounted for is shown with its first allowance
		for _, holder := range slices.Sorted(maps.Keys(b.Allowances)) {
			a := b.Allowances[holder]
			gateway := a.Gateway(holder)
			var unaccounted events.Money
			if !listed[gateway] {
				unaccounted = b.Unaccounted(gateway, s.Now())
			}
			listed[gateway] = true
			if a.Held() == 0 && unaccounted == 0 {
				continue
			}
			heard := time.UnixMilli(a.Heard).UTC()
			held = append(held, Allowance{
				Gateway:     gateway,
				Account:     events.Account{Tenant: b.Tenant, KeyID: b.KeyID, Model: a.Models},
				Held:        events.Sum(a.Held(), unaccounted),
				Unaccounted: unaccounted,
				InUse:       a.InUse,
				Heard:       heard,
				Silent:      a.Ended || a.Silent || a.Held() > 0 && s.Now().Sub(heard) > escrow.Silence,
				unanswered:  a.Released,
			})
		}
	}
	return held, nil
}

// Release frees what a gateway holds of the accounts that the filter picks. One that is running keeps
// what it claims again. Release waits to see that, unless the processors are behind.
func (s *Service) Release(ctx context.Context, actor Actor, gateway string, filter events.Account) error {
	held, err := s.Allowances(ctx, filter)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(held, func(a Allowance) bool { return a.Gateway == gateway }) {
		return refuse(ErrNotFound, "no gateway of that name holds anything here; `doomstop budget allowances` lists those that do")
	}
	err = s.submit(ctx, actor, admin.Entry{Kind: admin.Release, Gateway: gateway, Tenant: filter.Tenant, KeyID: filter.KeyID})
	if err == nil && s.CatchUp(ctx) {
		s.awaitAnswer(ctx, gateway, filter)
	}
	return err
}

// awaitAnswer waits until a gateway has claimed or lost each allowance that was released. The release
// is recorded, so a failure here only leaves what is shown next out of date.
func (s *Service) awaitAnswer(ctx context.Context, gateway string, filter events.Account) {
	ctx, cancel := context.WithTimeout(ctx, 3*fleet.ReleaseWait)
	defer cancel()
	errUnanswered := errors.New("the gateway has not answered")
	_ = backoff.Retry(func() error {
		held, err := s.Allowances(ctx, filter)
		if slices.ContainsFunc(held, func(a Allowance) bool { return a.Gateway == gateway && a.unanswered }) {
			return errUnanswered
		}
		return err
	}, backoff.WithContext(backoff.NewConstantBackOff(100*time.Millisecond), ctx))
}
