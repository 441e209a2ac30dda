package replay

import (
	"context"
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// recording gives the entries of sessions that began under another version of the rules the
// commands that were published for them. No release keeps an earlier one's rules.
type recording struct {
	cluster *stream.Cluster
	filter  Filter
	// Both tables are nil until such a session is met.
	sessions *table[bool]
	commands *table[[]events.Command] // by causeKey
}

// causeKey is what a command repeats of the event that caused it. An event need have no id.
func causeKey(tenant, sessionID string, at int64, step events.Step, callID, tool string) []byte {
	return []byte(events.DeriveID(tenant, sessionID, strconv.FormatInt(at, 10), string(step), callID, tool))
}

// attach sets an entry's AsRecorded and Recorded.
func (r *recording) attach(ctx context.Context, e *Entry) error {
	tenant, id := e.Session()
	if !r.filter.picks(tenant, id) {
		return nil
	}
	if e.underOtherRules() {
		if err := r.load(ctx); err != nil {
			return err
		}
		if _, _, err := r.sessions.edit(session.Key(nil, tenant, id), 0); err != nil {
			return err
		}
	}
	if r.sessions == nil {
		return nil
	}
	known, err := r.sessions.find(session.Key(nil, tenant, id))
	if known == nil {
		return err
	}
	e.AsRecorded = true
	return r.take(e)
}

// take hands each command to the first entry that could have caused it.
func (r *recording) take(e *Entry) error {
	tenant, id := e.Session()
	key, eventID := causeKey(tenant, id, e.Clock, "", "", ""), ""
	if event := e.Event; event != nil {
		key = causeKey(tenant, id, event.Time.UnixMilli(), event.Step, event.CallID, event.Tool)
		eventID = event.ID
	}
	if found, err := r.commands.find(key); found == nil {
		return err
	}
	waiting, _, err := r.commands.edit(key, 0)
	if err != nil {
		return err
	}
	*waiting = slices.DeleteFunc(*waiting, func(c events.Command) bool {
		caused := c.EventID == "" || c.EventID == eventID
		if caused {
			e.Recorded = append(e.Recorded, c)
		}
		return caused
	})
	return nil
}

func (r *recording) load(ctx context.Context) error {
	if r.sessions != nil {
		return nil
	}
	r.sessions = newTable[bool](r.cluster.Log())
	r.commands = newTable[[]events.Command](r.cluster.Log())
	topic := r.cluster.Topics.Control
	start, end, err := r.cluster.Bounds(ctx, topic, 0)
	if err != nil {
		return err
	}
	return r.cluster.Read(ctx, topic, 0, start, end, func(record *stream.Record) error {
		control, _ := events.DecodeControl(record.Value) // what no client can read commands nobody
		c := control.Command
		if c == nil || c.SessionID == "" || !r.filter.picks(c.Tenant, c.SessionID) {
			return nil
		}
		key := causeKey(c.Tenant, c.SessionID, c.Time.UnixMilli(), c.Step, c.CallID, c.Tool)
		caused, _, err := r.commands.edit(key, 2*len(record.Value))
		if err == nil && !slices.ContainsFunc(*caused, func(earlier events.Command) bool { return earlier.ID == c.ID }) {
			*caused = append(*caused, *c)
		}
		return err
	})
}

func (r *recording) close() {
	if r.sessions != nil {
		r.sessions.close()
		r.commands.close()
	}
}
