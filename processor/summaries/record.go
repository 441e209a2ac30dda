// Package summaries owns the summaries topic, which holds the present state of every session that
// has been observed, blocked or stopped, and the index by which any other session is found.
package summaries

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/state/codec"
)

const recordVersion = 1

// Record is one session at one point of its partition. It never changes once it is made.
type Record struct {
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	ID      string `json:"session_id"`
	AsOf    Point  `json:"as_of"`
	session.Summary
}

// Point is how far a partition had been folded. The fold is deterministic, so of two records of
// one session the one with the later point is right, whichever owner wrote it and whenever it came.
type Point struct {
	// Clock comes first, because offsets begin again in a topic that is recreated.
	Clock int64 `json:"clock"`
	Next  int64 `json:"next"`
}

// Before reports whether less had been folded at p than at other.
func (p Point) Before(other Point) bool {
	return cmp.Or(cmp.Compare(p.Clock, other.Clock), cmp.Compare(p.Next, other.Next)) < 0
}

// Of sums up a session.
func Of(tenant, id string, state *session.State, asOf Point) *Record {
	return &Record{Version: recordVersion, Tenant: tenant, ID: id, AsOf: asOf, Summary: state.Summary()}
}

// Expired reports whether an event at this time would find the session forgotten.
func (r *Record) Expired(now time.Time) bool {
	return !r.Expires.IsZero() && !now.Before(r.Expires)
}

// Encode returns the record as the topic holds it.
func (r *Record) Encode() (stream.Record, error) {
	value, err := json.Marshal(r)
	return stream.Record{Key: session.Key(nil, r.Tenant, r.ID), Value: value}, err
}

func decode(value []byte) (*Record, error) {
	var r Record
	err := json.Unmarshal(value, &r)
	if err != nil && r.Version <= recordVersion {
		return nil, fmt.Errorf("a session's summary: %w", codec.ErrDamaged)
	}
	return &r, codec.CheckVersion("a session's summary", r.Version, recordVersion)
}
