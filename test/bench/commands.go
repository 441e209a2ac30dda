package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// commands is the Control topic of one program.
type commands struct{ *stream.Cluster }

// An answer is the first command that names an event, and when a reader had it.
type answer struct {
	*events.Command
	at time.Time
}

// answers follows the topic until every event in ids has one.
func (c commands) answers(ctx context.Context, from int64, ids []string) (map[string]answer, error) {
	found, missing := make(map[string]answer, len(ids)), make(map[string]bool, len(ids))
	for _, id := range ids {
		missing[id] = true
	}
	complete, heard := errors.New("complete"), time.Now()
	err := c.Follow(ctx, c.Topics.Control, 0, from, func(batch *stream.Batch) error {
		now := time.Now()
		for i := range batch.Records {
			control, err := events.DecodeControl(batch.Records[i].Value)
			if err != nil {
				return err
			}
			if c := control.Command; c != nil && missing[c.EventID] {
				delete(missing, c.EventID)
				found[c.EventID], heard = answer{c, now}, now
			}
		}
		if len(missing) == 0 {
			return complete
		}
		if now.Sub(heard) > patience {
			return fmt.Errorf("%d of %d awaited events got no answer", len(missing), len(ids))
		}
		return nil
	})
	if errors.Is(err, complete) {
		err = nil
	}
	return found, err
}

// end returns the offset that the next command will have.
func (c commands) end(ctx context.Context) (end int64, err error) {
	err = retry(ctx, "find the latest command", func() (err error) {
		_, end, err = c.Bounds(ctx, c.Topics.Control, 0)
		return err
	})
	return end, err
}
