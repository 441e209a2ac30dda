package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// ErrSettings means that existing topics are set up in a way that could lose or change results.
var ErrSettings = errors.New("topic settings break doomstop's guarantees")

// ErrPartitionsChanged means that an input topic has more partitions than its changelog.
var ErrPartitionsChanged = errors.New("the partition count has changed")

// changelogs pairs each input topic with the topics that need as many partitions.
func changelogs(t stream.Topics) [][2]string {
	return [][2]string{{t.Events, t.SessionChangelog}, {t.Totals, t.FleetChangelog}}
}

// Ensure creates the topics that are missing and checks the others. Several processes may call it
// at once. Its error wraps ErrSettings or ErrPartitionsChanged where one of those is the cause.
func Ensure(ctx context.Context, c *stream.Cluster, layout Layout) error {
	var have stream.Inventory
	err := c.Insist(ctx, "prepare topics", func() (err error) {
		if have, err = createMissing(ctx, c, layout); err != nil {
			return err
		}
		return checkSettings(ctx, c, have)
	})
	if err != nil {
		return err
	}
	if n := have.Partitions[c.Topics.Events]; layout.Partitions != 0 && layout.Partitions != n {
		c.Log().Warn("the topic exists, and keeps its partition count", "topic", c.Topics.Events, "partitions", n, "asked", layout.Partitions)
	}
	if n := have.Replicas[c.Topics.SessionChangelog]; n < min(3, have.Brokers) {
		c.Log().Warn("with fewer than 3 replicas, losing one broker's disk can lose state", "topic", c.Topics.SessionChangelog, "replicas", n)
	}
	c.Reconnect()
	return checkCounts(c, have)
}

// Check makes one attempt at the checks of Ensure, and creates nothing. The optional topics may be missing.
func Check(ctx context.Context, c *stream.Cluster, optional ...string) (stream.Inventory, error) {
	have, err := c.Inventory(ctx, c.Topics.All()...)
	if err != nil {
		return have, err
	}
	missing := slices.DeleteFunc(c.Topics.All(), func(name string) bool { return have.Partitions[name] > 0 || slices.Contains(optional, name) })
	if len(missing) > 0 {
		return have, fmt.Errorf("%s: %w", strings.Join(missing, ", "), stream.ErrNoTopic)
	}
	return have, errors.Join(checkSettings(ctx, c, have), checkCounts(c, have))
}

func checkCounts(c *stream.Cluster, have stream.Inventory) error {
	for _, pair := range changelogs(c.Topics) {
		input, changelog := have.Partitions[pair[0]], have.Partitions[pair[1]]
		if input > changelog {
			return fmt.Errorf("%w: %s has %d partitions and %s has %d. To go on with the new count, run `doomstop topics accept --why REASON`",
				ErrPartitionsChanged, pair[0], input, pair[1], changelog)
		}
		if input < changelog {
			return fmt.Errorf("%w: %s has %d partitions but %s has %d, so it was recreated smaller. Add partitions to it until they match",
				ErrSettings, pair[0], input, pair[1], changelog)
		}
	}
	return nil
}

func createMissing(ctx context.Context, c *stream.Cluster, layout Layout) (stream.Inventory, error) {
	have, err := c.Inventory(ctx, c.Topics.All()...)
	if err != nil {
		return have, err
	}
	t := c.Topics
	// Events goes first and alone: of two racing callers, the loser learns the winner's count
	// before it sizes the changelog.
	for _, names := range [][]string{{t.Events}, t.All()} {
		plans := Plan(t, Layout{
			Partitions:  cmp.Or(have.Partitions[t.Events], have.Partitions[t.SessionChangelog], layout.Partitions),
			Replication: cmp.Or(layout.Replication, have.Replicas[t.Events], min(3, have.Brokers)),
		})
		plans = slices.DeleteFunc(plans, func(p Topic) bool { return have.Partitions[p.Name] > 0 || !slices.Contains(names, p.Name) })
		if len(plans) == 0 {
			continue
		}
		var creating errgroup.Group
		for _, plan := range plans {
			creating.Go(func() error { return create(ctx, c, plan) })
		}
		if err := creating.Wait(); err != nil {
			return have, err
		}
		// Brokers learn of a new topic a moment after the controller has made it.
		err = c.Insist(ctx, "wait for new topics", func() (err error) {
			if have, err = c.Inventory(ctx, c.Topics.All()...); err != nil {
				return err
			}
			for _, plan := range plans {
				if have.Partitions[plan.Name] == 0 {
					return fmt.Errorf("topic %s was created but has not appeared", plan.Name)
				}
			}
			return nil
		})
		if err != nil {
			return have, err
		}
	}
	return have, nil
}

func checkSettings(ctx context.Context, c *stream.Cluster, have stream.Inventory) error {
	actual, err := c.Settings(ctx, slices.Sorted(maps.Keys(have.Partitions))...)
	if err != nil {
		return err
	}
	var faults []string
	for name, settings := range actual {
		for _, plan := range Plan(c.Topics, Layout{Replication: have.Replicas[name]}) {
			if plan.Name == name {
				faults = append(faults, plan.faults(settings, have.Partitions[name])...)
			}
		}
	}
	if len(faults) == 0 {
		return nil
	}
	slices.Sort(faults)
	return backoff.Permanent(fmt.Errorf("%w; `doomstop topics plan` shows the right ones:\n  %s", ErrSettings, strings.Join(faults, "\n  ")))
}

// faults names what is wrong with an existing topic. A setting that the broker does not report is
// one that it does not have.
func (p Topic) faults(actual map[string]string, partitions int) (faults []string) {
	if p.Partitions == 1 && partitions != 1 {
		faults = append(faults, fmt.Sprintf("%s has %d partitions and needs exactly 1, because its records have one order", p.Name, partitions))
	}
	for _, s := range p.Settings {
		value, reported := actual[s.Name]
		if !reported || s.Otherwise == "" || value == s.Value || s.AtLeast && number(value) >= number(s.Value) {
			continue
		}
		faults = append(faults, fmt.Sprintf("%s has %s=%s: %s. Set it to %s", p.Name, s.Name, value, s.Otherwise, s.Value))
	}
	if n := number(actual["min.insync.replicas"]); n > p.Replication {
		faults = append(faults, fmt.Sprintf("%s has min.insync.replicas=%d but only %d replicas, so no write is safe. Lower it or add replicas", p.Name, n, p.Replication))
	}
	return faults
}

func number(s string) int {
	n, _ := strconv.Atoi(s) // brokers validate numeric settings; an absent one is 0
	return n
}

// GrowChangelogs gives each changelog as many partitions as its input has.
func GrowChangelogs(ctx context.Context, c *stream.Cluster) error {
	return c.Insist(ctx, "add changelog partitions", func() error {
		have, err := c.Inventory(ctx, c.Topics.All()...)
		if err != nil {
			return err
		}
		grown := false
		for _, pair := range changelogs(c.Topics) {
			input, changelog := have.Partitions[pair[0]], have.Partitions[pair[1]]
			if changelog == 0 || input <= changelog {
				continue
			}
			if err := c.Grow(ctx, pair[1], input); err != nil {
				return err
			}
			grown = true
		}
		if !grown {
			return nil
		}
		return errors.New("the new changelog partitions have not appeared yet")
	})
}
