package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/replay"
)

// History opens the events that a filter picks. For a live session, and no range of time, that is
// only the part of its partition in which it lies. An id's expired sessions are found by reading
// the whole partition, which happens if none is live, no processor says, or the filter has a range.
func (s *Service) History(ctx context.Context, filter replay.Filter) (*replay.Topic, error) {
	var ranges []replay.Range
	if filter.Session != "" && filter.Since.IsZero() && filter.Until.IsZero() {
		live, err := s.Find(ctx, filter.Tenant, filter.Session)
		if err != nil && !errors.Is(err, ErrUnanswered) && !errors.Is(err, stream.ErrForbidden) {
			return nil, err
		}
		for i := range live {
			located, err := s.Locate(ctx, &live[i])
			if err != nil {
				return nil, err
			}
			ranges = append(ranges, located)
		}
	}
	if ranges == nil {
		return replay.OpenTopic(ctx, s.cluster, s.admin, filter)
	}
	slices.SortFunc(ranges, func(a, b replay.Range) int { return cmp.Compare(a.From, b.From) })
	return replay.OpenSession(ctx, s.cluster, s.admin, filter, ranges...)
}
