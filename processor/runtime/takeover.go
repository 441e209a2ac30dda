package runtime

import (
	"cmp"
	"context"
	"fmt"

	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// compatibility is equal for releases that can share the partitions: they read each other's
// checkpoints, and fold alike. A processor stands by until the last that differs has left, so that
// each partition changes hands once, at a checkpoint.
func compatibility() string { return fmt.Sprintf("%d.%d", admin.Version, policy.RulesVersion) }

// prepare installs a first policy, if there is none. It takes over at once unless processors of
// another release may be running.
func (p *Processor) prepare(ctx context.Context) error {
	if err := p.install(ctx); err != nil {
		return err
	}
	if err := p.admin.CheckUpgrade(policy.BuiltIn()); err != nil {
		return err
	}
	if !p.admin.Upgraded() {
		return nil
	}
	return p.takeOver(ctx)
}

func (p *Processor) install(ctx context.Context) error {
	if p.config.Policy != nil {
		return p.admin.InstallFlag(ctx, p.config.Policy, p.config.By)
	}
	return p.admin.Install(ctx, cmp.Or(p.config.Initial, policy.Default()), p.config.By, "first start")
}

// takeOverOnceJoined waits for a place in every group, which proves that the old release has left.
func (p *Processor) takeOverOnceJoined(ctx context.Context, owners []*owner) error {
	for _, o := range owners {
		select {
		case <-p.tookOver:
			return nil
		case <-ctx.Done():
			return nil
		case <-o.joined:
		}
	}
	if p.hasTakenOver() {
		return nil
	}
	return p.takeOver(ctx)
}

// takeOver records this release and the --policy file, and then lets the workers begin.
func (p *Processor) takeOver(ctx context.Context) error {
	upgraded, err := p.admin.Upgrade(ctx, policy.BuiltIn(), p.config.By)
	if err != nil {
		return fmt.Errorf("record this release: %w", err)
	}
	if upgraded {
		p.log.Info("recorded this release's rules, defaults and prices")
	}
	if file := p.config.Policy; file != nil {
		if err := p.admin.ApplyFlag(ctx, file, p.config.By); err != nil {
			return fmt.Errorf("--policy: %w", err)
		}
		if p.admin.Latest().Policy.Digest != file.Digest {
			p.log.Info("the --policy file has not changed, so the policy that was applied after it stays")
		}
	}
	p.log.Info("policy in force", "digest", p.admin.Latest().Policy.Digest)
	close(p.tookOver)
	return nil
}

func (p *Processor) hasTakenOver() bool {
	select {
	case <-p.tookOver:
		return true
	default:
		return false
	}
}
