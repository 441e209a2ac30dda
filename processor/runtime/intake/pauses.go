package intake

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Pauses holds the latest notice of each circuit that one partition of the events topic has met.
// One that has lapsed counts for nothing, so it does not matter when it is dropped. The zero value is ready.
type Pauses struct {
	byTool map[toolName][]placedNotice
}

type toolName struct{ tenant, tool string }

type placedNotice struct {
	fleet.Notice
	Offset int64 `json:"offset"`
}

// Read takes in a record for which fleet.IsNotice holds, and returns the resumes that it asks for.
// An error makes the record a dead letter.
func (p *Pauses) Read(record *stream.Record, clock int64) ([]session.Order, error) {
	notice, err := fleet.DecodeNotice(record)
	if err != nil {
		return nil, err
	}
	orders := notice.Orders()
	notice.Sessions = nil
	if !notice.ByHand() {
		p.add(placedNotice{Notice: notice, Offset: record.Offset}, clock)
	}
	return orders, nil
}

func (p *Pauses) add(n placedNotice, clock int64) {
	name := toolName{n.Tenant, n.Tool}
	notices := p.byTool[name]
	i := slices.IndexFunc(notices, func(old placedNotice) bool { return old.Calls == n.Calls })
	switch {
	case i < 0:
		if p.byTool == nil {
			p.byTool = map[toolName][]placedNotice{}
		}
		p.byTool[name] = append(notices, n)
	case notices[i].Seq < n.Seq || notices[i].Until <= clock: // a new owner of the fleet fold sends earlier ones again
		notices[i] = n
	}
}

// On returns the pauses that an event's tool is under, where an admin entry is the latest in effect.
// Whoever folds the event again must begin at the offset from, or before.
func (p *Pauses) On(e *events.Event, latest *admin.Entry, clock, offset int64) (pauses []session.Pause, from int64) {
	from = offset
	if e.Type != events.ToolCall {
		return nil, from
	}
	for _, pause := range latest.Paused {
		if pause.Covers(e.Tenant, e.Tool) {
			pauses = append(pauses, pause)
		}
	}
	for _, n := range p.byTool[toolName{e.Tenant, e.Tool}] {
		if !n.Ended && clock < n.Until {
			pauses = append(pauses, n.Pause)
			from = min(from, n.Offset)
		}
	}
	return pauses, from
}

// Encode drops the notices that have lapsed, and returns the stored form of the rest, if there are any.
func (p *Pauses) Encode(clock int64) []byte {
	var kept []placedNotice
	for name, notices := range p.byTool {
		notices = slices.DeleteFunc(notices, func(n placedNotice) bool { return n.Until <= clock })
		kept = append(kept, notices...)
		p.byTool[name] = notices
		if len(notices) == 0 {
			delete(p.byTool, name)
		}
	}
	if len(kept) == 0 {
		return nil
	}
	slices.SortFunc(kept, func(a, b placedNotice) int { return cmp.Compare(a.Offset, b.Offset) })
	return versioned.Encode(kept)
}

// Decode undoes Encode. Each notice has its version.
func (p *Pauses) Decode(data []byte) error {
	*p = Pauses{}
	var stored []placedNotice
	if len(data) > 0 && json.Unmarshal(data, &stored) != nil {
		return versioned.ErrDamaged
	}
	for _, n := range stored {
		p.add(n, 0)
	}
	return nil
}
