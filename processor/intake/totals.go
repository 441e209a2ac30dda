package intake

import (
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/policy"
)

// Totals feeds one partition of the totals topic to the fleet fold.
type Totals struct {
	Fold             *fleet.Fold
	Partition, Homes int
}

// Read folds a total, or a tick, which is an empty record.
func (t Totals) Read(p *policy.Policy, record *stream.Record, clock int64) error {
	if t.Fold.Tick(p, clock); len(record.Value) == 0 {
		return nil
	}
	total, err := fleet.DecodeTotal(record.Value)
	if err == nil {
		t.Fold.Add(p, total, clock)
	}
	return err
}

// Apply folds an admin entry.
func (t Totals) Apply(e *admin.Entry, clock int64) {
	switch {
	case e.Kind == admin.Apply:
		t.Fold.Apply(e.Policy, clock)
	case e.Kind == admin.Grant && (fleet.Subject{Tenant: e.Tenant}).Home(t.Homes) == t.Partition:
		t.Fold.Grant(e.Policy, fleet.Grant{Tenant: e.Tenant, KeyID: e.KeyID, Amount: e.Amount, By: e.By, Why: e.Why}, clock)
	}
}
