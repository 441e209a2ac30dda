// Package questions carries questions to the workers that own the folds' state, and their answers
// back. It needs nothing but Kafka, so processors need no path to each other, and any process can ask.
//
// A question names, for each partition, the input that its answer must cover. The owner answers once
// it has folded that much and published all its outputs.
package questions

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
)

const formatVersion = 1

// Question is a record of the questions topic.
type Question struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Topic is the input of the fold that is asked.
	Topic string `json:"topic"`
	// Covers holds, for each partition that is asked, the offset below which it must have folded.
	Covers map[int]int64 `json:"covers"`
	// Body is what to look up. Without one, the answer only says that the input is covered.
	Body jsontext.Value `json:"body,omitzero"`
	// Without names topics whose outputs the answer need not wait for.
	Without []string `json:"without,omitempty"`
	// Health asks for the worker's Health.
	Health bool `json:"health,omitzero"`
}

// Needs reports whether the answer has to wait for the outputs to a topic. A lookup waits for none,
// since it is answered from the state.
func (q *Question) Needs(topic string) bool {
	return len(q.Body) == 0 && !q.Health && !slices.Contains(q.Without, topic)
}

type answer struct {
	Version   int            `json:"version"`
	Partition int            `json:"partition"`
	Body      jsontext.Value `json:"body,omitzero"`
	Error     string         `json:"error,omitzero"`
}

// Follow passes on each question that is asked from now on, until ctx ends.
func Follow(ctx context.Context, cluster *stream.Cluster, asked func(*Question)) error {
	topic := cluster.Topics.Questions
	var from int64
	err := stream.Retry(ctx, cluster.Log(), "find the end of "+topic, func() (err error) {
		_, from, err = cluster.Bounds(ctx, topic, 0)
		return err
	})
	if err != nil {
		return err
	}
	var pieces joiner
	return cluster.Follow(ctx, topic, 0, from, func(batch *stream.Batch) error {
		for i := range batch.Records {
			message := pieces.add(&batch.Records[i])
			if message == nil {
				continue
			}
			q := new(Question)
			if err := versioned.Decode("a question", message, q, &q.Version, formatVersion); err != nil {
				cluster.Log().Warn("skipping a question", "offset", batch.Records[i].Offset, "error", err)
				continue
			}
			asked(q)
		}
		return nil
	})
}

// Answer publishes one partition's answer, whose body is JSON, or else why there is none.
func (q *Question) Answer(ctx context.Context, cluster *stream.Cluster, partition int, body []byte, failure error) error {
	a := answer{Version: formatVersion, Partition: partition, Body: body}
	if failure != nil {
		a.Error = failure.Error()
	}
	return cluster.Publish(ctx, cluster.Topics.Answers, 0, split(q.ID, versioned.Encode(a), pieceBytes))
}
