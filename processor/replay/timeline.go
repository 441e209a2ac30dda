package replay

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay/report"
)

const (
	// Past maxEffects only those with a new command are kept, and past twice as many, none.
	maxEffects = 8000
	// chartSteps is about how many of the steps that are left out go into the chart, each time
	// that the session doubles in length.
	chartSteps = 200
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
	// A stop that is only told again is no news, and must leave room for a later resume.
	news := out.Stopped || m.Expired || slices.ContainsFunc(m.Commands, func(c *events.Command) bool { return c.Action != events.Stop })
	if t.Effects >= 2*maxEffects || t.Effects >= maxEffects && !news {
		if !out.NewStep || m.Steps%chartStride(m.Steps) != 0 {
			return nil
		}
		m = &report.Effect{Steps: m.Steps, Total: m.Total, ChartOnly: true}
	}
	const commandBytes = 600
	key := effectKey(r.key, t.Effects)
	t.Effects++
	return r.effects.put(key, m, commandBytes*len(m.Commands)+len(m.Arguments)+len(m.Output))
}

// chartStride is a power of two, so that it stays the same while a session doubles.
func chartStride(steps int64) int64 { return 1 << bits.Len64(uint64(steps/(2*chartSteps))) }

func (r *Result) effect(entry *Entry, out *session.Output) *report.Effect {
	m := &report.Effect{NewStep: out.NewStep, Streak: out.Streak, Cost: out.Spend, Expired: out.Expired}
	for _, c := range out.Commands {
		if c.Action != events.Allow {
			c.Message = "" // for the model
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
		m.Step = e.Step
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
	timeline := &report.Timeline{Session: t.summary(&t.Main)}
	for n := range t.Effects {
		m, err := r.effects.find(effectKey(key, n))
		if err != nil {
			return nil, err
		}
		timeline.Add(m)
	}
	timeline.Finish()
	return timeline, nil
}
