package fleet

import (
	"maps"
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// A Notice tells the session fold of an automatic pause, or of the end of any. It is written to
// every partition of the events topic, so that each refold and replay meets it between the same two events.
type Notice struct {
	Version int `json:"version"`
	session.Pause
	// Seq is its command's.
	Seq int64 `json:"seq"`
	// Ended says that the pause is over. Until is then when it would have lapsed.
	Ended bool `json:"ended,omitzero"`
	// Sessions are those to be freed, each as a tenant and an id.
	Sessions [][2]string `json:"sessions,omitempty"`
}

// noticeHeader holds a notice. Its record has no value, so that no reader can take it for an event.
const noticeHeader = "doomstop-pause"

func noticeOf(c *events.Command) Notice {
	n := Notice{Version: formatVersion, Seq: c.Seq, Ended: c.RetryAt.IsZero()}
	n.Circuit = c.Circuit()
	n.Shadow = c.Shadow
	n.Evidence = c.Evidence
	if !n.Ended {
		n.RetryAt = c.RetryAt.UnixMilli()
		n.Until = c.Until.UnixMilli()
	}
	return n
}

func sortedSessions(byTenant map[string]map[string]int64) (sessions [][2]string) {
	for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
		for _, id := range slices.Sorted(maps.Keys(byTenant[tenant])) {
			sessions = append(sessions, [2]string{tenant, id})
		}
	}
	return sessions
}

// Records returns what one partition gets of the notice.
func (n Notice) Records(partition, homes int) (records []stream.Record) {
	const sessionsInRecord = 250 // which keeps it small even if every byte of their names is escaped
	var own [][2]string
	for _, named := range n.Sessions {
		if stream.Home(named[1], homes) == partition {
			own = append(own, named)
		}
	}
	for len(records) == 0 || len(own) > 0 {
		n.Sessions = own[:min(len(own), sessionsInRecord)]
		own = own[len(n.Sessions):]
		records = append(records, stream.Record{Headers: []stream.Header{{Key: noticeHeader, Value: versioned.Encode(n)}}})
	}
	return records
}

// IsNotice reports whether a record of the events topic is meant as a notice.
func IsNotice(record *stream.Record) bool { return record.Header(noticeHeader) != nil }

// DecodeNotice undoes Records.
func DecodeNotice(record *stream.Record) (n Notice, err error) {
	err = versioned.Decode("the notice of a pause", record.Header(noticeHeader), &n, &n.Version, formatVersion)
	return n, err
}

// Orders returns the resumes that free its sessions.
func (n Notice) Orders() (orders []session.Order) {
	id := events.DeriveID(n.Tenant, n.Tool, n.Calls, strconv.FormatInt(n.Seq, 10))
	for _, named := range n.Sessions {
		orders = append(orders, session.Order{ID: id, Tenant: named[0], SessionID: named[1], Unpaused: n.Tool})
	}
	return orders
}
