package replay

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/go-hclog"
	"github.com/klauspost/compress/gzip"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/sinks"
)

// exportVersion 1 had no basis and no recorded commands, and a resume of version 2 lifted every stop.
const exportVersion = 3

// exportLine is one line of an export. A policy comes before the first line that names it, and a
// basis before the first policy that does.
type exportLine struct {
	Version int                `json:"doomstop_export"`
	Kind    string             `json:"kind"` // basis, policy, event, stop, resume or audit
	Policy  string             `json:"policy,omitzero"`
	Basis   string             `json:"basis,omitzero"`
	Holds   *admin.StoredBasis `json:"holds,omitzero"`
	Text    string             `json:"text,omitzero"`

	Clock   int64 `json:"clock,omitzero"`
	Partial bool  `json:"partial,omitzero"`
	LeadIn  bool  `json:"lead_in,omitzero"`

	Time   time.Time       `json:"time,omitzero"` // the event's, or else its record's
	Event  jsontext.Value  `json:"event,omitzero"`
	Pauses []session.Pause `json:"pauses,omitempty"`

	Audit *report.AuditLine `json:"audit,omitzero"`

	AsRecorded bool             `json:"as_recorded,omitzero"`
	Commands   []events.Command `json:"commands,omitempty"`

	ID        string       `json:"id,omitzero"`
	Tenant    string       `json:"tenant,omitzero"`
	SessionID string       `json:"session_id,omitzero"`
	By        string       `json:"by,omitzero"`
	Why       string       `json:"why,omitzero"`
	Grant     events.Money `json:"grant_usd,omitzero"`

	Only     *session.Selection `json:"only,omitzero"`
	Finding  *session.Finding   `json:"finding,omitzero"`
	Unpaused string             `json:"unpaused,omitzero"`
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
type Exported struct{ Events, Orders, Policies, AuditLines, LeadIn int64 }

// Export writes the sessions that filter picks as gzipped JSON Lines, each from its start.
// With a Since, it reads the history twice: first to learn which sessions are in the range.
func Export(ctx context.Context, history History, filter Filter, w io.Writer, log hclog.Logger) (Exported, error) {
	active := newTable[bool](log)
	defer active.close()
	// picked calls fn for the entries that the filter's names and end allow.
	picked := func(fn func(e *Entry, key []byte) error) error {
		var key []byte
		return history(ctx, func(e *Entry) error {
			if e.Audit != nil {
				if !filter.picksAudit(e) {
					return nil
				}
				return fn(e, nil)
			}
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
			if e.Audit == nil && !filter.before(e.Clock) {
				_, _, err = active.edit(key, 0)
			}
			return err
		})
		if err != nil {
			return Exported{}, err
		}
	}
	zipped := gzip.NewWriter(w)
	out := exportWriter{lines: jsontext.NewEncoder(zipped, verbatim()), bases: map[string]bool{}, policies: map[*policy.Policy]string{}}
	err := picked(func(e *Entry, key []byte) error {
		e.LeadIn = filter.before(e.Clock)
		if e.Audit != nil {
			out.count.AuditLines++
			return out.line(&exportLine{Kind: "audit", Clock: e.Clock, LeadIn: e.LeadIn, Audit: e.Audit})
		}
		if e.LeadIn {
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
	bases    map[string]bool
	policies map[*policy.Policy]string // the id of each one's basis
	count    Exported
}

func (w *exportWriter) write(e *Entry) error {
	if err := w.introduce(e.Policy); err != nil {
		return err
	}
	line := exportLine{
		Policy:     e.Policy.Digest,
		Basis:      w.policies[e.Policy],
		Clock:      e.Clock,
		Partial:    e.Partial,
		LeadIn:     e.LeadIn,
		AsRecorded: e.AsRecorded,
		Commands:   e.Recorded,
	}
	if e.Order != nil {
		line.setOrder(e.Order, e.Resume)
		w.count.Orders++
	} else {
		line.Kind = "event"
		line.Pauses = e.Pauses
		line.Time = e.Event.Time.UTC()
		line.Event = events.RedactRecord(bytes.TrimSpace(bytes.TrimPrefix(e.Data, []byte("\ufeff"))))
		w.count.Events++
	}
	if e.LeadIn {
		w.count.LeadIn++
	}
	return w.line(&line)
}

func (line *exportLine) setOrder(o *session.Order, resume bool) {
	line.Kind = "stop"
	if resume {
		line.Kind = "resume"
	}
	line.ID = o.ID
	line.Tenant = o.Tenant
	line.SessionID = o.SessionID
	line.By = o.By
	line.Why = o.Why
	line.Grant = o.Grant
	line.Only = o.Only
	line.Finding = o.Finding
	line.Unpaused = o.Unpaused
}

// introduce writes a policy and its basis, if they are new.
func (w *exportWriter) introduce(p *policy.Policy) error {
	if _, written := w.policies[p]; written {
		return nil
	}
	basis := admin.BasisID(p.Basis)
	if !w.bases[basis] {
		w.bases[basis] = true
		if err := w.line(&exportLine{Kind: "basis", Basis: basis, Holds: admin.StoreBasis(p.Basis)}); err != nil {
			return err
		}
	}
	w.policies[p] = basis
	w.count.Policies++
	return w.line(&exportLine{Kind: "policy", Policy: p.Digest, Basis: basis, Text: p.Text})
}

func (w *exportWriter) line(line *exportLine) error {
	line.Version = exportVersion
	return json.MarshalEncode(w.lines, line)
}
