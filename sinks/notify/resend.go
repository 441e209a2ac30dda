package notify

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/sinks"
)

const (
	kindResend      = "resend"
	alertsPerResend = 1000
)

// A resend is a record of the control topic, by which an operator has one receiver sent alerts again.
// It waits in that receiver's queue like an alert, so no processor needs to run when it is made.
type resend struct {
	Kind     string   `json:"kind"`
	Receiver string   `json:"receiver"`
	Alerts   []string `json:"alerts"` // their ids
}

// refusedBy begins the cause of each dead letter that a receiver was not sent, or did not take.
func refusedBy(receiver string) string { return "receiver " + receiver + " refused it" }

// Resend has a receiver sent the alerts that were given up for it since a time, and opens it again
// if it had answered 410. It returns how many those are, and how many were given up earlier.
func Resend(ctx context.Context, cluster *stream.Cluster, receiver string, since time.Time) (sent, earlier int, err error) {
	recent, earlier, err := givenUp(ctx, cluster, receiver, since)
	if err != nil {
		return 0, 0, fmt.Errorf("read the dead letters: %w", err)
	}
	batches := slices.Collect(slices.Chunk(recent, alertsPerResend))
	if len(batches) == 0 {
		batches = [][]string{nil}
	}
	var records []stream.Record
	for _, ids := range batches {
		value, err := json.Marshal(resend{Kind: kindResend, Receiver: receiver, Alerts: ids})
		if err != nil {
			return 0, 0, err
		}
		records = append(records, stream.Record{Key: []byte(receiver), Value: value})
	}
	return len(recent), earlier, cluster.Publish(ctx, cluster.Topics.Control, 0, records)
}

// givenUp returns the ids of a receiver's dead letters whose alerts date from since or later, and counts the rest.
func givenUp(ctx context.Context, cluster *stream.Cluster, receiver string, since time.Time) (recent []string, earlier int, err error) {
	start, end, err := cluster.Bounds(ctx, cluster.Topics.Dead, 0)
	if err != nil {
		return nil, 0, err
	}
	seen := map[string]bool{}
	err = cluster.Read(ctx, cluster.Topics.Dead, 0, start, end, func(record *stream.Record) error {
		dead, err := sinks.DecodeDead(record.Value)
		if err != nil || !strings.HasPrefix(dead.Cause, refusedBy(receiver)) {
			return nil
		}
		control, _ := events.DecodeControl([]byte(dead.Value)) // what cannot be read holds no alert
		if control.Alert == nil || seen[control.Alert.ID] {
			return nil
		}
		seen[control.Alert.ID] = true
		if dead.Time.Before(since) {
			earlier++
		} else {
			recent = append(recent, control.Alert.ID)
		}
		return nil
	})
	return recent, earlier, err
}

// addResend queues a control record if it is a resend. The caller holds mu.
func (j *Journal) addResend(record *stream.Record) {
	var request resend
	if json.Unmarshal(record.Value, &request) != nil || request.Kind != kindResend || request.Receiver == "" {
		return
	}
	none := unique.Make("")
	j.append(entry{offset: record.Offset, outdated: record.Offset, tenant: none, severity: none, resendTo: request.Receiver})
}

// withSequels returns the offsets of the alerts with these ids, and of all that their incidents went on
// to say before end. Without those, an alert that is sent again could reopen an incident that has resolved.
func (j *Journal) withSequels(ids []string, end int64) (offsets []int64) {
	named := map[uint64]bool{}
	for _, id := range ids {
		named[maphash.String(j.seed, id)] = true
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	sequels := map[int64]bool{}
	for _, e := range j.entries {
		if e.offset < end && (named[e.id] || sequels[e.offset]) {
			offsets = append(offsets, e.offset)
			sequels[e.outdated] = true
		}
	}
	return offsets
}

// obeyResend delivers what a resend asks for.
func (c *sender) obeyResend(ctx context.Context, record *stream.Record) error {
	var request resend
	if json.Unmarshal(record.Value, &request) != nil || request.Receiver != c.Name {
		return nil
	}
	c.gone = false
	offsets := c.journal.withSequels(request.Alerts, record.Offset)
	c.log.Info("sending alerts again, as an operator asked", "alerts", len(offsets))
	for _, offset := range offsets {
		if err := c.deliver(ctx, offset); err != nil {
			return err
		}
	}
	return nil
}
