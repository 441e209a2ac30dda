// Package admin owns the log of policies and operator actions. An entry takes effect where a
// marker to it appears in an input partition, so that every refold and every replay applies
// it between the same two events.
package admin

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state/codec"
)

// version covers entries and markers.
const version = 1

// Limits on an entry.
const (
	MaxSessions = 1000
	MaxWhy      = 1024
)

// Kind says what an entry does.
type Kind string

const (
	// Install is the first entry: a policy that applies from the start, and the layout.
	Install Kind = "install"
	Apply   Kind = "policy"
	Stop    Kind = "stop"
	Resume  Kind = "resume"
	Grant   Kind = "grant"
	// Accept lets the processors go on after a loss that they have reported.
	Accept Kind = "accept"
)

// Entry is one record of the admin topic.
type Entry struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
	Kind    Kind   `json:"kind"`
	By      string `json:"by,omitzero"`
	Why     string `json:"why,omitzero"`

	Text string `json:"policy,omitzero"`
	// Events and Totals hold the first offset of each partition at the install. Their lengths
	// fix every key's home for good: a partition that is added later only forwards.
	Events []int64 `json:"events,omitzero"`
	Totals []int64 `json:"totals,omitzero"`

	Sessions []Session    `json:"sessions,omitzero"`
	Tenant   string       `json:"tenant,omitzero"`
	KeyID    string       `json:"key_id,omitzero"`
	Amount   events.Money `json:"amount_usd,omitzero"`

	Offset int64     `json:"-"`
	Time   time.Time `json:"-"`
	// Policy is the one in force once this entry has been applied.
	Policy *policy.Policy `json:"-"`
}

// Session names a session.
type Session struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
}

// Orders returns what a stop or resume asks of the sessions whose home is the partition.
func (e *Entry) Orders(partition, homes int) (orders []session.Order) {
	for _, s := range e.Sessions {
		if stream.Home(s.ID, homes) == partition {
			orders = append(orders, session.Order{ID: events.DeriveID(e.Token), Tenant: s.Tenant, SessionID: s.ID, By: e.By, Why: e.Why, Grant: e.Amount})
		}
	}
	return orders
}

func (e *Entry) check() error {
	names := []string{e.Token, e.By, e.Tenant, e.KeyID}
	for _, s := range e.Sessions {
		names = append(names, s.Tenant, s.ID)
	}
	for _, name := range names {
		if len(name) > events.MaxIdentifier {
			return fmt.Errorf("the name %.20q… is longer than %d bytes", name, events.MaxIdentifier)
		}
	}
	switch {
	case len(e.Why) > MaxWhy:
		return fmt.Errorf("the reason is longer than %d bytes", MaxWhy)
	case len(e.Sessions) > MaxSessions:
		return fmt.Errorf("it names more than %d sessions", MaxSessions)
	case e.Token == "" || e.Kind == Install && (len(e.Events) == 0 || len(e.Totals) == 0):
		return errors.New("it is incomplete")
	}
	return nil
}

func decodeEntry(record *stream.Record) (*Entry, error) {
	e := &Entry{Offset: record.Offset, Time: time.UnixMilli(record.Time).UTC()}
	if err := json.Unmarshal(record.Value, e); err != nil && e.Version <= version {
		return nil, codec.ErrDamaged
	}
	if err := codec.CheckVersion("the admin topic", e.Version, version); err != nil {
		return nil, err
	}
	return e, e.check()
}

// markerHeader marks a record of an input topic as a marker.
const markerHeader = "doomstop-admin"

// Marker returns the record that puts this entry, and all before it, into effect. Only readers
// of the admin topic know the token, so a runtime cannot write one ahead of the operator.
func (e *Entry) Marker() stream.Record {
	return stream.Record{Headers: []stream.Header{{Key: markerHeader, Value: fmt.Appendf(nil, "%d:%d:%s", version, e.Offset, e.Token)}}}
}

// IsMarker reports whether a record of an input topic is meant as a marker.
func IsMarker(record *stream.Record) bool { return record.Header(markerHeader) != nil }

func parseMarker(record *stream.Record) (offset int64, token string, ok bool) {
	fields := strings.SplitN(string(record.Header(markerHeader)), ":", 3)
	if len(fields) != 3 {
		return 0, "", false
	}
	offset, err := strconv.ParseInt(fields[1], 10, 64)
	return offset, fields[2], err == nil
}
