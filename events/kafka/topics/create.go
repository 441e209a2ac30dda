package topics

import (
	"context"
	"errors"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// create creates a topic without the settings that the service forbids. Many a service fixes
// those at a good value, so it is for the check of what the topic then has to refuse it.
func create(ctx context.Context, c *stream.Cluster, plan Topic) error {
	refusal := c.Create(ctx, plan.with(plan.Settings...))
	if !errors.Is(refusal, stream.ErrRefused) {
		return refusal
	}
	var allowed []Setting
	var forbidden []string
	for _, setting := range plan.Settings {
		err := c.CheckCreate(ctx, plan.with(setting))
		switch {
		case err == nil:
			allowed = append(allowed, setting)
		case errors.Is(err, stream.ErrRefused):
			forbidden = append(forbidden, setting.Name)
		default:
			return err
		}
	}
	if len(allowed) == 0 { // it is the partitions or the replicas that are refused
		return refusal
	}
	c.Log().Info("the service forbids some topic settings, so its own values will be checked", "topic", plan.Name, "settings", forbidden)
	return c.Create(ctx, plan.with(allowed...))
}

func (t Topic) with(settings ...Setting) stream.NewTopic {
	topic := stream.NewTopic{Name: t.Name, Partitions: t.Partitions, Replication: t.Replication, Settings: map[string]string{}}
	for _, s := range settings {
		topic.Settings[s.Name] = s.Value
	}
	return topic
}
