package intake

import (
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Totals feeds one partition of the totals topic to the fleet fold.
type Totals struct {
	Fold             *fleet.Fold
	Partition, Homes int
}

// Read folds a total, a gateway's claim, a key's own budget, or a tick, which is an empty record.
func (t Totals) Read(p *policy.Policy, record *stream.Record, clock int64) error {
	t.Fold.Tick(p, clock)
	switch {
	case len(record.Value) == 0:
	case escrow.IsClaim(record):
		claim, err := escrow.DecodeClaim(record.Value)
		if err != nil {
			return err
		}
		if t.holds(claim.Tenant) { // anywhere else, the tenant would seem to have spent nothing
			t.Fold.Claim(p, claim, clock)
		}
	case escrow.IsKeyBudgetChange(record):
		change, err := escrow.DecodeKeyBudgetChange(record.Value)
		if err != nil {
			return err
		}
		if t.holds(change.Tenant) {
			t.Fold.SetKeyBudget(p, change, clock)
		}
	default:
		total, err := fleet.DecodeTotal(record.Value)
		if err != nil {
			return err
		}
		t.Fold.Add(p, total, clock)
	}
	return nil
}

// Apply folds an admin entry.
func (t Totals) Apply(e *admin.Entry, clock int64) {
	account := e.Account()
	operator := fleet.Operator{By: e.By, Why: e.Why}
	switch {
	case e.ChangesPolicy():
		t.Fold.Apply(e.Policy, clock)
	case e.Kind == admin.PauseTool && t.holds(e.Tenant):
		t.Fold.PauseTool(e.Policy, e.Tenant, e.Tool, operator, clock)
	case e.Kind == admin.ResumeTool:
		t.Fold.ResumeTool(e.Policy, e.Tenant, e.Tool, operator, clock)
	case e.Kind == admin.Release:
		t.Fold.Release(e.Policy, fleet.Release{Gateway: e.Gateway, Account: account}, clock)
	case e.Kind == admin.Grant && t.holds(e.Tenant):
		t.Fold.Grant(e.Policy, fleet.Grant{Account: account, Amount: e.Amount, Operator: operator}, clock)
	case e.Kind == admin.TakeBack && t.holds(e.Tenant):
		t.Fold.TakeBack(e.Policy, fleet.Grant{Account: account, Amount: e.Amount, Operator: operator}, e.Day, clock)
	case e.Kind == admin.Adjust && t.holds(e.Tenant):
		t.Fold.Adjust(e.Policy, fleet.Adjustment{Account: account, Change: e.Change, Day: e.Day, Operator: operator}, clock)
	}
}

func (t Totals) holds(tenant string) bool {
	return stream.Home(tenant, t.Homes) == t.Partition
}
