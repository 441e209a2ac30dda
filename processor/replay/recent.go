package replay

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// OpenRecent is OpenTopic for a quick look. It begins at the filter's Since, or later where that would
// take more than about so many records, and returns the time from which it has every partition.
// A session that began earlier is folded from there.
func OpenRecent(ctx context.Context, cluster *stream.Cluster, log *admin.Log, filter Filter, records int64) (*Topic, time.Time, error) {
	t, err := OpenTopic(ctx, cluster, log, filter)
	if err != nil {
		return nil, time.Time{}, err
	}
	since := filter.Since
	for i, s := range t.spans {
		from, err := cluster.OffsetAt(ctx, cluster.Topics.Events, s.partition, filter.Since)
		if share := records / int64(len(t.spans)); err == nil && s.to-from > share {
			from = s.to - share
			err = cluster.Read(ctx, cluster.Topics.Events, s.partition, from, from+1, func(first *stream.Record) error {
				since = time.UnixMilli(max(since.UnixMilli(), first.Time))
				return nil
			})
		}
		if err != nil {
			return nil, time.Time{}, err
		}
		t.spans[i] = s.within(Range{From: from, To: s.to})
	}
	return t, since.UTC(), nil
}
