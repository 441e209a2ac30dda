package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/processor/words"
)

// mostLag is about how many records a busy partition folds between two commits.
const mostLag = 200_000

func (d *Doctor) processors(ctx context.Context) Finding {
	t := d.Cluster.Topics
	members, behind := 0, int64(0)
	for _, fold := range [][2]string{{t.SessionGroup, t.Events}, {t.FleetGroup, t.Totals}} {
		group, err := d.Cluster.Group(ctx, fold[0])
		if err != nil {
			return failure(err, "")
		}
		if group.Members == 0 {
			return failure(errors.New("no processor is in the group "+fold[0]+", so agents run unguarded"),
				"Start `doomstop run`. If one has exited, the last line of its log says why.")
		}
		lag, err := d.worstLag(ctx, fold[0], fold[1])
		if err != nil {
			return failure(err, "")
		}
		members = max(members, group.Members)
		behind = max(behind, lag)
	}
	finding := fine("%s; the slowest partition has %s past its committed offset", words.Plural(members, "processor"), words.Plural(behind, "record"))
	if !d.admin.Upgraded() {
		finding.Detail += ". Those of this release stand by, and are not counted"
	}
	if behind > mostLag {
		finding.Status = Warning
		finding.Remedy = "Commands come late. Add processors, and check the brokers."
	}
	return finding
}

func (d *Doctor) worstLag(ctx context.Context, group, topic string) (worst int64, err error) {
	folded, err := d.Cluster.Committed(ctx, group, topic)
	if err != nil {
		return 0, err
	}
	for partition, commit := range folded {
		_, end, err := d.Cluster.Bounds(ctx, topic, partition)
		if err != nil {
			return 0, fmt.Errorf("measure the lag: %w", err)
		}
		worst = max(worst, end-commit.Next)
	}
	return worst, nil
}
