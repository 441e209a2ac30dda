package hook

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/sjson"

	"github.com/doomstop/doomstop/events"
)

const (
	// batchSize is below the 64 ids that a processor remembers, so a batch sent twice counts once.
	batchSize = 48
	// maxDroppable bounds the bytes that wait for doomstop, apart from usage and turns.
	maxDroppable = 512 << 10
	// After a request that was slow to fail, a session's calls go unasked for a rest.
	slowFailure = time.Second
	rest        = 10 * time.Second
	// longestRetryAfter is what a hook waits out, once, when no later one may come. Agents give
	// the hook at a session's end 3 s.
	longestRetryAfter = 2 * time.Second
)

var errResting = errors.New("doomstop took no events a moment ago")

// outbox holds a session's events, in order, until doomstop has taken them.
type outbox struct {
	Events    []queued  `json:"events"`
	RestUntil time.Time `json:"rest_until"`

	// In this process: events were taken, and a rest was begun or ended.
	delivered, rested bool
}

type queued struct {
	Type events.Type    `json:"type"`
	JSON jsontext.Value `json:"json"`
}

func (o *outbox) add(e *events.Event) {
	e.Redact()
	// Encoding fails only on invalid JSON, and an event's was read as valid.
	if data, err := e.Encode(); err == nil {
		o.Events = append(o.Events, queued{Type: e.Type, JSON: data})
	}
}

// send returns the commands in doomstop's last reply. A question, if there is one, is the last
// event added, and its answer is waited for.
func (o *outbox) send(ctx context.Context, server *server, question *events.Event, insist bool) (commands []events.Command, err error) {
	if len(o.Events) > 0 && !insist && time.Now().Before(o.RestUntil) {
		err = errResting
	}
	restUntil := o.RestUntil
	for len(o.Events) > 0 && err == nil {
		size := min(len(o.Events), batchSize)
		start := time.Now()
		commands, err = server.post(ctx, body(o.Events[:size], question != nil && size == len(o.Events)))
		refusal, isThrottled := errors.AsType[throttled](err)
		switch {
		case err == nil:
			o.Events = o.Events[size:]
			o.RestUntil = time.Time{}
			o.delivered = true
		case isThrottled && insist && refusal.retryAfter <= longestRetryAfter:
			insist = false
			err = sleep(ctx, refusal.retryAfter)
		case isThrottled:
			o.RestUntil = time.Now().Add(refusal.retryAfter)
		case time.Since(start) > slowFailure:
			o.RestUntil = time.Now().Add(rest)
		}
	}
	o.trim()
	o.rested = !o.RestUntil.Equal(restUntil)
	return commands, err
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func body(batch []queued, await bool) []byte {
	var lines []byte
	for i, e := range batch {
		line := []byte(e.JSON)
		if await && i == len(batch)-1 {
			line, _ = sjson.SetBytes(line, "await", true) // the event is an object
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines
}

// trim drops the oldest events that do not fit. Spend is never dropped, nor the turns that keep
// its steps from adding up to a cap.
func (o *outbox) trim() {
	room := maxDroppable
	var kept []queued
	for _, e := range slices.Backward(o.Events) {
		if e.Type != events.Usage && e.Type != events.Turn {
			room -= len(e.JSON)
			if room < 0 || e.Type == events.Ping {
				continue
			}
		}
		kept = append(kept, e)
	}
	slices.Reverse(kept)
	o.Events = kept
}
