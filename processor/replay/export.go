package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/go-hclog"
	"github.com/klauspost/compress/gzip"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks"
	"github.com/doomstop/doomstop/state/codec"
)

const exportVersion = 1

// exportLine is one line of an export. A policy comes before the first line that names it.
type exportLine struct {
	Version int    `json:"doomstop_export"`
	Kind    string `json:"kind"` // policy, event, stop or resume
	Policy  string `json:"policy"`
	Text    string `json:"text,omitzero"`

	Clock   int64 `json:"clock,omitzero"`
	Partial bool  `json:"partial,omitzero"`
	LeadIn  bool  `json:"lead_in,omitzero"`

	Time  time.Time      `json:"time,omitzero"` // the event's, or else its record's
	Event jsontext.Value `json:"event,omitzero"`

	ID        string       `json:"id,omitzero"`
	Tenant    string       `json:"tenant,omitzero"`
	SessionID string       `json:"session_id,omitzero"`
	By        string       `json:"by,omitzero"`
	Why       string       `json:"why,omitzero"`
	Grant     events.Money `json:"grant_usd,omitzero"`
}

// verbatim carries an event's strings through byte for byte, since fingerprints hash them.
func verbatim() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
}

// ExportFile is where an export may be written.
func ExportFile(path string) sinks.File {
	return sinks.File{Path: path, Kind: "a doomstop export", Is: func(r io.Reader) bool {
		const start = `{"doomstop_export":`
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return false
		}
		head, err := io.ReadAll(io.LimitReader(unzipped, int64(len(start))))
		return err == nil && (len(head) == 0 || string(head) == start) // an export of nothing is empty
	}}
}

// Exported counts what an export holds.
type Exported struct{ Events, Orders, Policies, LeadIn int64 }

// Export writes the sessions that filter picks as gzipped JSON Lines, each from its start.
// With a Since, it reads the history twice: first to learn which sessions are in the range.
func Export(ctx context.Context, history History, filter Filter, w io.Writer, log hclog.Logger) (Exported, error) {
	active := newTable[bool](log)
	defer active.close()
	// picked calls fn for the entries that the filter's names and end allow.
	picked := func(fn func(e *Entry, key []byte) error) error {
		var key []byte
		return history(ctx, func(e *Entry) error {
			tenant, id := e.Session()
			if !filter.picks(tenant, id) || filter.after(e.Clock) {
				return nil
			}
			key = session.Key(key[:0], tenant, id)
			return fn(e, key)
		})
	}
	if !filter.Since.IsZero() {
		err := picked(func(e *Entry, key []byte) (err error) {
			if !filter.before(e.Clock) {
				_, _, err = active.edit(key, 0)
			}
			return err
		})
		if err != nil {
			return Exported{}, err
		}
	}
	zipped := gzip.NewWriter(w)
	out := exportWriter{lines: jsontext.NewEncoder(zipped, verbatim()), policies: map[string]bool{}}
	err := picked(func(e *Entry, key []byte) error {
		if e.LeadIn = filter.before(e.Clock); e.LeadIn {
			if wanted, err := active.find(key); wanted == nil {
				return err
			}
		}
		return out.write(e)
	})
	if err != nil {
		return out.count, err // the gzip stream stays unfinished, so no reader takes it for whole
	}
	return out.count, zipped.Close()
}

type exportWriter struct {
	lines    *jsontext.Encoder
	policies map[string]bool
	count    Exported
}

func (w *exportWriter) write(e *Entry) error {
	if !w.policies[e.Policy.Digest] {
		w.policies[e.Policy.Digest] = true
		w.count.Policies++
		line := exportLine{Version: exportVersion, Kind: "policy", Policy: e.Policy.Digest, Text: e.Policy.Text}
		if err := json.MarshalEncode(w.lines, &line); err != nil {
			return err
		}
	}
	line := exportLine{Version: exportVersion, Policy: e.Policy.Digest, Clock: e.Clock, Partial: e.Partial, LeadIn: e.LeadIn}
	if o := e.Order; o != nil {
		line.ID, line.Tenant, line.SessionID, line.By, line.Why, line.Grant = o.ID, o.Tenant, o.SessionID, o.By, o.Why, o.Grant
		if line.Kind = "stop"; e.Resume {
			line.Kind = "resume"
		}
		w.count.Orders++
	} else {
		line.Kind, line.Time, line.Event = "event", e.Event.Time.UTC(), bytes.TrimSpace(bytes.TrimPrefix(e.Data, []byte("\ufeff")))
		w.count.Events++
	}
	if e.LeadIn {
		w.count.LeadIn++
	}
	return json.MarshalEncode(w.lines, &line)
}

type exportReader struct {
	policies map[string]*policy.Policy
	decoder  events.Decoder
	event    events.Event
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
	if line.Kind == "policy" {
		p, err := policy.Parse("policy "+line.Policy, line.Text)
		if err != nil {
			return false, err
		}
		if p.Digest != line.Policy {
			return false, fmt.Errorf("the text of policy %s has been changed", line.Policy)
		}
		if r.policies == nil {
			r.policies = map[string]*policy.Policy{}
		}
		r.policies[line.Policy] = p
		return false, nil
	}
	*e = Entry{Policy: r.policies[line.Policy], Clock: line.Clock, Partial: line.Partial, LeadIn: line.LeadIn}
	if e.Policy == nil {
		return false, fmt.Errorf("no earlier line holds policy %.64q", line.Policy)
	}
	switch line.Kind {
	case "event":
		e.Event, e.Data = &r.event, line.Event
		if err := r.decoder.Decode(line.Event, e.Event); err != nil {
			return false, err
		}
		e.Event.Time = line.Time
	case "stop", "resume":
		e.Resume = line.Kind == "resume"
		e.Order = &session.Order{ID: line.ID, Tenant: line.Tenant, SessionID: line.SessionID, By: line.By, Why: line.Why, Grant: line.Grant}
	default:
		return false, fmt.Errorf("kind: %.40q is not policy, event, stop or resume", line.Kind)
	}
	return true, nil
}
