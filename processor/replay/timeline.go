package replay

import (
	"cmp"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay/report"
)

const (
	// contentBytes is how much of an argument or output a timeline shows.
	contentBytes = 400
)

func effectKey(sessionKey []byte, n int) []byte {
	key := append(make([]byte, 0, len(sessionKey)+5), sessionKey...)
	return binary.BigEndian.AppendUint32(append(key, 0xff), uint32(n))
}

func (r *Result) keep(t *tracked, entry *Entry, out *session.Output) error {
	m := r.effect(entry, out)
	m.Steps = t.Main.Session.Steps
	m.Total = t.Main.Session.Cost
	m.Stopped = out.Stopped
	const commandBytes = 600
	key := effectKey(r.key, t.Effects)
	t.Effects++
	return r.effects.put(key, m, commandBytes*len(m.Commands)+len(m.Arguments)+len(m.Output))
}

// stepLabel is what people call an event's step. A gateway's labels are random, since several
// gateways may serve one run, so its steps go by their numbers.
func stepLabel(e *events.Event, out *session.Output, label events.Step) events.Step {
	if e == nil || e.Via != events.ViaGateway || label == "" || out.StepNumber == 0 {
		return label
	}
	return events.Step(strconv.FormatInt(out.StepNumber, 10))
}

func (r *Result) effect(entry *Entry, out *session.Output) *report.Effect {
	m := &report.Effect{NewStep: out.NewStep, Streak: out.Streak, Cost: out.Spend, Expired: out.Expired}
	for _, c := range out.Commands {
		if c.Action != events.Allow {
			c.Message = "" // for the model
			c.Step = stepLabel(entry.Event, out, c.Step)
			m.Commands = append(m.Commands, &c)
			m.Time = c.Time
		}
	}
	e := entry.Event
	if e == nil {
		return m
	}
	m.Type = e.Type
	m.Time = e.Time.UTC()
	m.Agent = e.AgentID
	m.Tool = e.Tool
	m.CallID = e.CallID
	m.Status = e.Status
	m.Source = e.Source
	if e.Type == events.ToolCall || e.Type == events.Usage || e.Type == events.Text {
		m.Step = stepLabel(e, out, e.Step)
	}
	if r.options.Content {
		m.Arguments = excerpt(e.SessionID, e.Arguments)
		m.Output = cmp.Or(excerpt(e.SessionID, e.Output), excerpt(e.SessionID, e.Text))
	}
	return m
}

// lineEnds shows those in the strings of JSON as what they are. An escaped backslash begins none.
var lineEnds = strings.NewReplacer(`\\`, `\\`, `\r\n`, "\n", `\n`, "\n", `\t`, "\t")

// excerpt redacts before it cuts, since half a credential may not look like one.
func excerpt(sessionID string, value jsontext.Value) string {
	value = events.RedactJSON(sessionID, value)
	text := []byte(value)
	if value.Kind() == '"' {
		text, _ = jsontext.AppendUnquote(nil, value) // invalid UTF-8 becomes U+FFFD
	} else {
		text = []byte(lineEnds.Replace(string(text[:min(len(text), 5*contentBytes)])))
	}
	if len(text) <= contentBytes {
		return strings.ToValidUTF8(string(text), "\ufffd")
	}
	return strings.ToValidUTF8(string(text[:contentBytes]), "") + "…"
}

// Timeline returns a session's timeline, or nil if Options.Timelines did not keep it.
func (r *Result) Timeline(tenant, id string) (*report.Timeline, error) {
	key := session.Key(nil, tenant, id)
	t, err := r.sessions.find(key)
	if t == nil || !t.Kept || !t.InRange {
		return nil, err
	}
	audit, err := r.audit.during(t)
	if err != nil {
		return nil, err
	}
	t.noteBudgetStop(audit)
	timeline := &report.Timeline{Session: t.summary(&t.Main), Policies: t.Stint.Policies, Audit: audit[max(0, len(audit)-maxAuditLines):]}
	shown, err := r.laterSteps(key, t)
	if err != nil {
		return nil, err
	}
	for n := range t.Effects {
		m, err := r.effects.find(effectKey(key, n))
		if err != nil {
			return nil, err
		}
		if n < firstEffects || shown[m.Steps] {
			timeline.Add(m)
		} else {
			timeline.Skip(m)
		}
	}
	timeline.Finish()
	return timeline, nil
}
