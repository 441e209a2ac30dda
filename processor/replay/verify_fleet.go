package replay

import (
	"context"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
)

// replayFleet expects the commands of budgets and pauses.
func (v *verifier) replayFleet(ctx context.Context) error {
	if v.filter.Session != "" {
		return nil
	}
	topics := v.cluster.Topics
	folded, err := v.folded(ctx, topics.FleetGroup, topics.Totals)
	if err != nil {
		return err
	}
	for partition, start := range v.admin.Installation().Totals {
		s, err := openSpan(ctx, v.cluster, topics.Totals, partition, start)
		if err != nil {
			return err
		}
		v.totalsLost[partition] = s.lost
		if err := v.replayTotals(ctx, s, folded[partition]); err != nil {
			return err
		}
	}
	return nil
}

// replayTotals folds one partition, which the processors have folded up to an offset.
func (v *verifier) replayTotals(ctx context.Context, s span, folded int64) error {
	var cursor intake.Cursor
	totals := intake.Totals{Fold: fleet.New(), Partition: s.partition, Homes: len(v.admin.Installation().Totals)}
	take := func(p *policy.Policy, r *stream.Record) error {
		for _, control := range totals.Fold.Take().Control {
			c := control.Command
			if c == nil || !v.filter.picks(c.Tenant, "") || p.Basis.Rules != policy.RulesVersion {
				continue
			}
			if err := v.expect(c, cursor.Clock, r.Offset < folded); err != nil {
				return err
			}
		}
		return nil
	}
	onEntry := func(e *admin.Entry, r *stream.Record) error {
		if e.Tenant != "" && e.Policy.Basis.Rules != policy.RulesVersion {
			v.earlierTenants[e.Tenant] = true
		}
		totals.Apply(e, r.Time)
		return take(e.Policy, r)
	}
	onRecord := func(r *stream.Record) error {
		p := cursor.Policy(v.admin)
		if p.Basis.Rules != policy.RulesVersion {
			if total, err := fleet.DecodeTotal(r.Value); err == nil {
				v.earlierTenants[total.Tenant] = true
			}
		}
		_ = totals.Read(p, r, r.Time) // the live processor has reported any error
		return take(p, r)
	}
	return v.read(ctx, v.cluster.Topics.Totals, s, &cursor, onEntry, onRecord)
}
