package replay

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
)

type exportReader struct {
	bases    map[string]policy.Basis
	policies map[[2]string]*policy.Policy // by basis and digest
	decoder  events.Decoder
	event    events.Event
}

func newExportReader() *exportReader {
	return &exportReader{bases: map[string]policy.Basis{}, policies: map[[2]string]*policy.Policy{}}
}

// read reports whether the line was an entry.
func (r *exportReader) read(data []byte, e *Entry) (bool, error) {
	var line exportLine
	err := json.Unmarshal(data, &line, verbatim())
	if line.Version > exportVersion {
		return false, codec.CheckVersion("the export", line.Version, exportVersion)
	} else if err != nil {
		return false, errors.New("this line of the export has been damaged")
	}
	switch line.Kind {
	case "basis":
		return false, r.readBasis(&line)
	case "policy":
		return false, r.readPolicy(&line)
	case "audit":
		if line.Audit == nil {
			return false, errors.New("this audit line is empty")
		}
		*e = Entry{Audit: line.Audit, Clock: line.Clock, LeadIn: line.LeadIn}
		return true, nil
	}
	err = r.readEntry(&line, e)
	return err == nil, err
}

func (r *exportReader) readBasis(line *exportLine) error {
	if line.Holds == nil || line.Holds.Prices == nil {
		return errors.New("this basis is incomplete")
	}
	basis, err := line.Holds.Over(policy.Basis{})
	if err == nil {
		r.bases[line.Basis] = basis
	}
	return err
}

func (r *exportReader) readPolicy(line *exportLine) error {
	basis, known := r.bases[line.Basis]
	if line.Version == 1 {
		basis = policy.Version1()
	} else if !known {
		return fmt.Errorf("no earlier line holds basis %.64q", line.Basis)
	}
	p, err := basis.Parse("policy "+line.Policy, line.Text)
	if err != nil {
		return err
	}
	if p.Digest != line.Policy {
		return fmt.Errorf("the text of policy %s has been changed", line.Policy)
	}
	r.policies[[2]string{line.Basis, line.Policy}] = p
	return nil
}

func (r *exportReader) readEntry(line *exportLine, e *Entry) error {
	*e = Entry{
		Policy:     r.policies[[2]string{line.Basis, line.Policy}],
		Clock:      line.Clock,
		Partial:    line.Partial,
		LeadIn:     line.LeadIn,
		AsRecorded: line.AsRecorded,
		Recorded:   line.Commands,
	}
	if e.Policy == nil {
		return fmt.Errorf("no earlier line holds policy %.64q", line.Policy)
	}
	switch line.Kind {
	case "event":
		e.Event = &r.event
		e.Data = line.Event
		e.Pauses = line.Pauses
		if err := r.decoder.Decode(line.Event, e.Event); err != nil {
			return err
		}
		e.Event.Time = line.Time
	case "stop", "resume":
		e.Resume = line.Kind == "resume"
		e.Order = &session.Order{ID: line.ID, Tenant: line.Tenant, SessionID: line.SessionID, By: line.By, Why: line.Why, Grant: line.Grant}
		e.Order.Only = line.Only
		e.Order.Finding = line.Finding
		e.Order.Unpaused = line.Unpaused
	default:
		return fmt.Errorf("kind: %.40q is not basis, policy, event, stop, resume or audit", line.Kind)
	}
	return nil
}
