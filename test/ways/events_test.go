package ways_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// plainSteps spells a run with nothing varied.
func plainSteps(r run, pace time.Duration) (steps []sentStep) {
	for i, facts := range r.steps {
		s := newSentStep(facts, i, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), pace)
		for j := range s.calls {
			s.ids = append(s.ids, fmt.Sprint("call-", i, "-", j))
		}
		steps = append(steps, s)
	}
	return steps
}

func (t *trial) eventsOf(s sentStep) (list []object) {
	add := func(kind string, at time.Time, fields object) {
		id := fmt.Sprint(s.number, "-", len(list))
		list = append(list, with(fields, object{"type": kind, "session_id": t.name, "id": id, "time": at}))
	}
	if s.prompt != "" {
		turn := object{"source": s.source}
		if s.source == "unknown" && !t.lacks(outputs) {
			turn["output"] = s.prompt
		}
		add("turn", s.asked, turn)
	}
	if !t.lacks(usage) {
		add("usage", s.replied, object{"step": s.number, "model": modelName, "input_tokens": inputTokens, "output_tokens": s.outputTokens()})
	}
	if s.text != "" && !t.lacks(words) {
		add("text", s.replied, object{"step": s.number, "text": s.text})
	}
	for i, c := range s.calls {
		fields := object{"step": s.number, "call_id": s.ids[i], "tool": c.tool}
		if !t.lacks(arguments) {
			fields["arguments"] = json.RawMessage(c.arguments)
		}
		add("tool_call", s.replied, fields)
	}
	for _, i := range s.order {
		fields := object{"step": s.number, "call_id": s.ids[i], "status": "ok"}
		if s.calls[i].failed {
			fields["status"] = "error"
		}
		if !t.lacks(outputs) {
			fields["output"] = s.calls[i].shown()
		}
		add("tool_result", s.worked, fields)
	}
	return list
}

func sendEvents(w *world, t *trial) error {
	conceal := t.flip("digests")
	unixTimes := t.flip("Unix times")
	usageLast := t.flip("usage after the calls")
	quoted := t.flip("arguments as strings")
	twice := t.flip("each step twice")
	var body []object
	for _, s := range t.steps {
		list := t.eventsOf(s)
		for _, fields := range list {
			if raw, ok := fields["arguments"].(json.RawMessage); ok && quoted {
				fields["arguments"] = string(raw)
			}
			if conceal {
				if err := concealFields(fields); err != nil {
					return err
				}
			}
			if at, ok := fields["time"].(time.Time); ok && unixTimes {
				fields["time"] = at.UnixMilli()
			}
		}
		if at := slices.IndexFunc(list, func(e object) bool { return e["type"] == "usage" }); at >= 0 && usageLast && len(s.calls) > 0 {
			list = append(slices.Delete(slices.Clone(list), at, at+1), list[at])
		}
		body = append(body, list...)
		if twice && len(list) < 32 {
			body = append(body, list...)
		}
	}
	return w.post("/v1/events", lines(body))
}

func concealFields(fields object) error {
	e, err := events.Decode([]byte(encode(fields)))
	if err != nil {
		return err
	}
	e.Conceal()
	concealed, err := e.Encode()
	if err != nil || fields["output"] == nil && fields["text"] == nil {
		return err
	}
	clear(fields)
	return json.Unmarshal(concealed, &fields)
}
