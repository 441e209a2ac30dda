// Package replay folds history offline, with the folds that run live. It publishes nothing,
// joins no group and touches no live state. Its memory is bounded: what does not fit goes
// to a temporary store.
package replay

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// History calls fn for each entry, every session's in order.
type History func(ctx context.Context, fn func(*Entry) error) error

// Entry is an event, an operator's action on a session, or an audit line. It is valid until the callback returns.
type Entry struct {
	Event *events.Event
	Data  []byte // the event's JSON
	Label transcript.Label
	// Imported is set for an event that was made from a log.
	Imported bool

	// Pauses are those that the event's tool was under.
	Pauses []session.Pause

	Order  *session.Order
	Resume bool // the order is a resume, not a stop

	// Audit belongs to no session, and has only Clock and LeadIn beside it.
	Audit *report.AuditLine

	// Policy is the one that was in force, or nil if the history does not say.
	Policy *policy.Policy
	// AsRecorded marks an entry of a session that began under another version of the rules. Today's
	// may not give what was published for it, which is Recorded.
	AsRecorded bool
	Recorded   []events.Command
	// Clock is the partition's, in Unix milliseconds. It is 0 for a plain file.
	Clock int64
	// Partial is whether a session that is first seen here may have begun earlier.
	Partial bool
	// LeadIn marks an entry that an export holds only because later ones depend on it.
	LeadIn bool

	Partition int
	Offset    int64
}

// Session names the session that the entry belongs to, or none for a line of the audit.
func (e *Entry) Session() (tenant, id string) {
	if e.Audit != nil {
		return "", ""
	}
	if e.Order != nil {
		return e.Order.Tenant, e.Order.SessionID
	}
	return e.Event.Tenant, e.Event.SessionID
}

func (e *Entry) underOtherRules() bool {
	return e.Policy != nil && e.Policy.Basis.Rules != policy.RulesVersion
}

// Filter picks sessions and a range of time. The zero value picks everything.
type Filter struct {
	Tenant, Session string
	// Since is inclusive and Until is not. A session that is active in the range is folded
	// from its start all the same.
	Since, Until time.Time
}

func (f Filter) picks(tenant, id string) bool {
	return (f.Tenant == "" || f.Tenant == tenant) && (f.Session == "" || f.Session == id)
}

func (f Filter) before(clock int64) bool { return !f.Since.IsZero() && clock < f.Since.UnixMilli() }
func (f Filter) after(clock int64) bool  { return !f.Until.IsZero() && clock >= f.Until.UnixMilli() }
