package replay

import (
	"encoding/binary"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks/report"
)

const (
	// Past maxMoments only those with a command are kept, and past twice as many, none.
	maxMoments = 8000
	// contentBytes is how much of an argument or output a timeline shows.
	contentBytes = 400
)

func momentKey(sessionKey []byte, n int) []byte {
	key := append(make([]byte, 0, len(sessionKey)+5), sessionKey...)
	return binary.BigEndian.AppendUint32(append(key, 0xff), uint32(n))
}

func (r *Result) keep(t *tracked, entry *Entry, out *session.Output) error {
	m := report.Moment{NewStep: out.NewStep, Streak: out.Streak, Cost: out.Spend}
	for _, c := range out.Commands {
		if c.Action != events.Allow {
			c.Message = "" // for the model
			m.Commands, m.Time = append(m.Commands, &c), c.Time
		}
	}
	if t.Moments >= 2*maxMoments || t.Moments >= maxMoments && m.Commands == nil {
		t.Skipped++
		return nil
	}
	if e := entry.Event; e != nil {
		m.Type, m.Time, m.Agent, m.Step = e.Type, e.Time.UTC(), e.AgentID, e.Step
		m.Tool, m.CallID, m.Status, m.Source = e.Tool, e.CallID, e.Status, e.Source
		if r.options.Content {
			m.Arguments, m.Output = excerpt(e.Arguments), excerpt(e.Output)
		}
	}
	const commandBytes = 600
	t.Moments++
	return r.moments.put(momentKey(r.key, t.Moments-1), &m, commandBytes*len(m.Commands)+len(m.Arguments)+len(m.Output))
}

func excerpt(value jsontext.Value) string {
	text := []byte(value)
	if value.Kind() == '"' {
		text, _ = jsontext.AppendUnquote(nil, value) // invalid UTF-8 becomes U+FFFD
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
	timeline := &report.Timeline{Session: t.Run.summary(), Omitted: t.Skipped}
	for n := range t.Moments {
		m, err := r.moments.find(momentKey(key, n))
		if err != nil {
			return nil, err
		}
		timeline.Add(m)
	}
	return timeline, nil
}
