package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

// fromFlag is the reason that marks a policy as that of a processor's --policy flag.
const fromFlag = "--policy at start"

// install is Install, and reports whether the log was empty.
func (l *Log) install(ctx context.Context, first *policy.Policy, by, why string) (bool, error) {
	if err := l.Sync(ctx); err != nil || l.Latest() != nil {
		return false, err
	}
	e := Entry{Kind: Install, Text: first.Text, Basis: StoreBasis(first.Basis), By: by, Why: why}
	e.Basis.BuiltIn = BasisID(first.Basis)
	err := stream.Retry(ctx, l.log, "find the start of the input", func() (err error) {
		if e.Events, err = l.starts(ctx, l.topics.Events); err != nil {
			return err
		}
		e.Totals, err = l.starts(ctx, l.topics.Totals)
		return err
	})
	if err != nil {
		return false, err
	}
	_, err = l.append(ctx, e)
	return err == nil, err
}

// Install records the first policy with its basis, unless there is one.
func (l *Log) Install(ctx context.Context, first *policy.Policy, by, why string) error {
	_, err := l.install(ctx, first, by, why)
	return err
}

func (l *Log) starts(ctx context.Context, topic string) ([]int64, error) {
	n, err := l.kafka.Partitions(ctx, topic)
	starts := make([]int64, n)
	for p := 0; p < n && err == nil; p++ {
		starts[p], _, err = l.kafka.Bounds(ctx, topic, p)
	}
	return starts, err
}

// Apply puts a policy's text in force, and reports whether it differs from the one that was.
func (l *Log) Apply(ctx context.Context, p *policy.Policy, by, why string) (changed bool, err error) {
	installed, err := l.install(ctx, p, by, why)
	if err != nil || l.Latest().Policy.Digest == p.Digest {
		return installed, err
	}
	return true, l.Submit(ctx, Entry{Kind: Apply, Text: p.Text, By: by, Why: why})
}

// InstallFlag is Install for the file of a processor's --policy flag.
func (l *Log) InstallFlag(ctx context.Context, p *policy.Policy, by string) error {
	return l.Install(ctx, p, by, fromFlag)
}

// ApplyFlag puts the file of a processor's --policy flag in force, unless that is what the flag
// applied last: a restart must not undo what an operator has applied since. A file that equals
// the policy in force is recorded all the same, for the next restart to compare with.
func (l *Log) ApplyFlag(ctx context.Context, p *policy.Policy, by string) error {
	for _, e := range slices.Backward(l.Entries()) {
		if e.Why != fromFlag || !e.ChangesPolicy() {
			continue
		}
		if e.Policy.Digest == p.Digest {
			return nil
		}
		break
	}
	return l.Submit(ctx, Entry{Kind: Apply, Text: p.Text, By: by, Why: fromFlag})
}

// ApplyPrices puts a price list in force, and reports whether it differs from the one that was.
func (l *Log) ApplyPrices(ctx context.Context, list *prices.List, by, why string) (changed bool, err error) {
	if err := l.Install(ctx, policy.Default(), by, why); err != nil {
		return false, err
	}
	if l.Latest().Policy.Basis.Prices.Digest == list.Digest {
		return false, nil
	}
	return true, l.Submit(ctx, Entry{Kind: Prices, Basis: &StoredBasis{Prices: packPrices(list)}, By: by, Why: why})
}

// CheckUpgrade returns why the policy in force cannot be read on a release's basis, or nil.
func (l *Log) CheckUpgrade(builtIn policy.Basis) error {
	if l.recorded(builtIn) {
		return nil
	}
	if _, err := builtIn.Parse("the policy in force", l.Latest().Policy.Text); err != nil {
		return fmt.Errorf("%w\nthe policy does not fit this release's defaults; apply one that does with the earlier release, and start again", err)
	}
	return nil
}

// Upgrade records what a release's basis changes, unless that release has run here before. So
// processors of two releases never undo each other. No processor with other rules may be running.
func (l *Log) Upgrade(ctx context.Context, builtIn policy.Basis, by string) (changed bool, err error) {
	if err := l.Sync(ctx); err != nil || l.recorded(builtIn) {
		return false, err
	}
	change := &StoredBasis{Rules: builtIn.Rules, Defaults: builtIn.Defaults, BuiltIn: BasisID(builtIn)}
	if l.yieldsTo(builtIn.Prices) {
		change.Prices = packPrices(builtIn.Prices)
	}
	return true, l.Submit(ctx, Entry{Kind: Upgrade, Basis: change, By: by, Why: "the first start of a new release"})
}

func (l *Log) recorded(builtIn policy.Basis) bool {
	id := BasisID(builtIn)
	return slices.ContainsFunc(l.Entries(), func(e *Entry) bool { return e.Basis != nil && e.Basis.BuiltIn == id })
}

// yieldsTo reports whether a release's list replaces the one in force. One that an operator
// applied stays until a release brings a later one.
func (l *Log) yieldsTo(list *prices.List) bool {
	inForce := l.Latest().Policy.Basis.Prices
	if inForce.Digest == list.Digest {
		return false
	}
	applied := slices.ContainsFunc(l.Entries(), func(e *Entry) bool { return e.Kind == Prices && e.Policy.Basis.Prices == inForce })
	return !applied || list.Date > inForce.Date
}
