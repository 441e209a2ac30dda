package topics

import (
	"context"
	"strings"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A worker's commits name the topics that hold all its outputs. So a reader can tell a topic that has
// yet to be filled again from one that is whole, even when no processor is there to ask.

// NoteFilled adds a topic to the note of a commit.
func NoteFilled(note, topic string, id stream.TopicID) string {
	return note + " " + topic + "=" + string(id)
}

// Unfilled reports whether the fleet fold's outputs have gone to another topic of this name.
func Unfilled(ctx context.Context, c *stream.Cluster, topic string, id stream.TopicID) (bool, error) {
	commits, err := c.Committed(ctx, c.Topics.FleetGroup, c.Topics.Totals)
	for _, commit := range commits {
		named := strings.Contains(commit.Note, NoteFilled("", topic, ""))
		if named && !strings.Contains(commit.Note, NoteFilled("", topic, id)) {
			return true, nil
		}
	}
	return false, err
}
