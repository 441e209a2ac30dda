package api

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// keepTraces bounds the traces that a server remembers.
	keepTraces = 100_000
	// traceMemory is how far back a server reads when it has not been following.
	traceMemory = time.Hour
	noteVersion = 2
)

// sharedTraces lets all processors agree on the session of a trace, since many spans name none.
// Each writes what it learns to one partition, and then reads that partition to its end, so all
// apply the same notes in the same order.
type sharedTraces struct {
	cluster *stream.Cluster
	// turn is held while the fields below are used. Unlike a mutex, it can be waited for with a deadline.
	turn   chan struct{}
	known  *simplelru.LRU[traceKey, otlp.Placement]
	at     stream.Bookmark
	readAt time.Time
}

// traceKey has the tenant of the token, so that no tenant can move another's spans.
type traceKey struct {
	Tenant string `json:"tenant"`
	Trace  string `json:"trace"`
}

// A traceNote is a record of the traces topic: what one export said of one trace.
type traceNote struct {
	Version   int            `json:"version"`
	Key       traceKey       `json:"key"`
	Placement otlp.Placement `json:"placement"`
}

func newSharedTraces(cluster *stream.Cluster) *sharedTraces {
	known, _ := simplelru.NewLRU[traceKey, otlp.Placement](keepTraces, nil) // it refuses only a size of 0
	return &sharedTraces{cluster: cluster, turn: make(chan struct{}, 1), known: known}
}

// place returns all that is known of some traces, with what an export has just said of them.
func (t *sharedTraces) place(ctx context.Context, tenant string, told otlp.Placements) (otlp.Placements, error) {
	var notes []stream.Record
	var placed otlp.Placements
	settled := true
	err := t.locked(ctx, func() error {
		placed = t.lookUp(tenant, told)
		return nil
	})
	for trace, known := range placed {
		settled = settled && known.Owner.Session != ""
		if known.Then(told[trace]) != known {
			notes = append(notes, noteRecord(traceKey{Tenant: tenant, Trace: trace}, told[trace]))
		}
	}
	if err != nil || settled && len(notes) == 0 {
		return placed, err
	}
	if err := t.cluster.Publish(ctx, t.cluster.Topics.Traces, 0, notes); err != nil {
		return nil, err
	}
	err = t.locked(ctx, func() error {
		err := t.catchUp(ctx)
		placed = t.lookUp(tenant, told)
		return err
	})
	return placed, err
}

func (t *sharedTraces) locked(ctx context.Context, use func() error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *sharedTraces) lookUp(tenant string, traces otlp.Placements) otlp.Placements {
	placed := otlp.Placements{}
	for trace := range traces {
		placed[trace], _ = t.known.Get(traceKey{Tenant: tenant, Trace: trace})
	}
	return placed
}

func noteRecord(key traceKey, p otlp.Placement) stream.Record {
	value, _ := json.Marshal(traceNote{Version: noteVersion, Key: key, Placement: p}, jsontext.AllowInvalidUTF8(true)) // it holds only text and times
	return stream.Record{Key: []byte(key.Trace), Value: value}
}

func (t *sharedTraces) catchUp(ctx context.Context) error {
	topic := t.cluster.Topics.Traces
	if time.Since(t.readAt) > traceMemory {
		recent, err := t.cluster.OffsetAt(ctx, topic, 0, time.Now().Add(-traceMemory))
		if err != nil {
			return err
		}
		t.at = stream.Bookmark{Next: recent}
	}
	t.readAt = time.Now()
	from, end, _, err := t.cluster.Resume(ctx, topic, 0, t.at)
	if err != nil {
		return err
	}
	t.at = from
	return t.cluster.Read(ctx, topic, 0, from.Next, end, func(r *stream.Record) error {
		t.at.Next = r.Offset + 1
		// A note of another release is passed over: at worst a span goes to the session of its trace.
		var note traceNote
		if json.Unmarshal(r.Value, &note) == nil && note.Version == noteVersion {
			known, _ := t.known.Get(note.Key)
			t.known.Add(note.Key, known.Then(note.Placement))
		}
		return nil
	})
}
