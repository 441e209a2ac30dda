package ops

import (
	"context"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// LatestFigures returns alerts that are firing as they would be worded now. The control topic has
// only the figures at which each was last announced.
func (s *Service) LatestFigures(ctx context.Context, firing []*events.Alert) ([]*events.Alert, error) {
	latest := make([]*events.Alert, len(firing))
	err := consult(ctx, s, s.cluster.Topics.Alerts, func(table *figuresTable) {
		for i, announced := range firing {
			latest[i] = announced
			if since := table.byIncident[announced.Incident]; since != nil && !since.Time.Before(announced.Time) {
				latest[i] = since
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return latest, nil
}

// A figuresTable holds the latest record of each incident in the alerts topic.
type figuresTable struct {
	byIncident map[string]*events.Alert
}

func (t *figuresTable) Add(record *stream.Record) error {
	if len(record.Value) == 0 {
		delete(t.byIncident, string(record.Key))
		return nil
	}
	control, err := events.DecodeControl(record.Value)
	if err != nil || control.Alert == nil {
		return err
	}
	if t.byIncident == nil {
		t.byIncident = map[string]*events.Alert{}
	}
	known := t.byIncident[control.Alert.Incident]
	if known == nil || !control.Alert.Time.Before(known.Time) {
		t.byIncident[control.Alert.Incident] = control.Alert
	}
	return nil
}
