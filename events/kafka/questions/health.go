package questions

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
)

// Health is what the workers know to be wrong with the topics that they publish to.
type Health struct {
	// Lost holds when each topic was last found to have been deleted and made again, in Unix ms.
	Lost map[string]int64 `json:"lost,omitempty"`
	// Stuck holds for how many ms each topic has taken none of the records that wait for it.
	Stuck map[string]int64 `json:"stuck,omitempty"`
}

// Merge keeps the greater of each figure.
func (h *Health) Merge(other Health) {
	if h.Lost == nil {
		h.Lost = map[string]int64{}
	}
	if h.Stuck == nil {
		h.Stuck = map[string]int64{}
	}
	for topic, at := range other.Lost {
		h.Lost[topic] = max(h.Lost[topic], at)
	}
	for topic, wait := range other.Stuck {
		h.Stuck[topic] = max(h.Stuck[topic], wait)
	}
}

// Health asks every worker of both folds. It waits for no input to be folded.
func (a Asker) Health(ctx context.Context) (health Health, err error) {
	for _, topic := range []string{a.Cluster.Topics.Events, a.Cluster.Topics.Totals} {
		partitions, err := a.Cluster.Partitions(ctx, topic)
		if err != nil {
			return health, err
		}
		covers := map[int]int64{}
		for partition := range partitions {
			covers[partition] = 0
		}
		answers, err := a.ask(ctx, Question{Topic: topic, Covers: covers, Health: true})
		if err != nil {
			return health, err
		}
		for _, body := range answers {
			var one Health
			if err := json.Unmarshal(body, &one); err != nil {
				return health, fmt.Errorf("a worker's health: %w", err)
			}
			health.Merge(one)
		}
	}
	return health, nil
}
