package ops

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/summaries"
)

// upkeepEvery is far less than the ten minutes for which a new record is safe from compaction.
const upkeepEvery = 5 * time.Second

// Run keeps the summaries topic true until ctx ends, and a server's copy of it nearly current.
// Every processor does this: what two of them both write is merely written twice.
func (s *Service) Run(ctx context.Context) {
	for {
		if err := s.Upkeep(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot keep up the summaries of sessions", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(upkeepEvery/2 + rand.N(upkeepEvery)): // so that processors take turns
		}
	}
}

// Upkeep writes again each summary that a late write has overtaken, and deletes those that have expired.
func (s *Service) Upkeep(ctx context.Context) error {
	var records []stream.Record
	var encodeErr error
	err := consult(ctx, s, s.cluster.Topics.Summaries, func(table *summaries.Table) {
		records, encodeErr = table.Repairs()
		records = append(records, table.Deletions(s.Now())...)
	})
	if err != nil {
		return err
	}
	if encodeErr != nil {
		return encodeErr
	}
	return s.cluster.Publish(ctx, s.cluster.Topics.Summaries, 0, records)
}
