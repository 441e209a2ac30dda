package gemini

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// An assembler adds up a stream, each event of which is a whole reply with only the new parts.
// No event says that it is the last, so the agent knows the end only when the gateway closes the stream.
type assembler struct {
	envelope  rawjson.Fields // the latest of each field, but for the candidates
	candidate rawjson.Fields // likewise of the first candidate, but for its content
	parts     []*streamedPart
	// unfinished has the indexes of the candidates that have begun and not finished.
	unfinished  map[int64]bool
	anyFinished bool
	wire.Tally
}

// A streamedPart is a whole part, or the pieces of a text.
type streamedPart struct {
	whole   *wire.Part
	text    strings.Builder
	thought bool
}

func (API) NewAssembler() wire.Assembler {
	return &assembler{envelope: rawjson.Fields{}, candidate: rawjson.Fields{}, unfinished: map[int64]bool{}}
}

func (s *assembler) Add(event gjson.Result) wire.Frame {
	frame := wire.Frame{Kind: wire.LeadFrame, Part: wire.NoPart}
	hasUsage := false
	for name, value := range fieldsOf(event) {
		if name == "candidates" {
			for candidate := range rawjson.Elements(value) {
				s.addCandidate(candidate, &frame)
			}
			continue
		}
		s.envelope.Set(name, value.Raw)
		hasUsage = hasUsage || name == "usageMetadata" && value.IsObject()
		if name == "promptFeedback" && value.Get("blockReason").Exists() {
			s.anyFinished = true
		}
	}
	if hasUsage || frame.Kind != wire.LeadFrame {
		s.UsageIsFinal = hasUsage && s.Finished()
	}
	if frame.Kind == wire.ContentFrame && frame.Part != wire.NoPart && !s.anyFinished {
		s.notePiece(event)
	}
	return frame
}

// notePiece looks whether an event did nothing but add to a text. Its counts may then go unread,
// since those of a stream that has not finished are never taken for its cost.
func (s *assembler) notePiece(event gjson.Result) {
	candidates := event.Get("candidates")
	parts := candidates.Get("0.content.parts")
	text := rawjson.Sole(parts.Get("0"), "thought")
	last := s.parts[len(s.parts)-1]
	if text.Name == "text" && last.whole == nil && !candidates.Get("1").Exists() && !parts.Get("1").Exists() {
		s.OnlyAdds(text.Value, &last.text)
	}
}

func (s *assembler) addCandidate(candidate gjson.Result, frame *wire.Frame) {
	fields := rawjson.MembersOf(candidate)
	index := fields.Get("index").Int()
	if fields.Text("finishReason") != "" {
		s.anyFinished = true
		delete(s.unfinished, index)
	} else if fields.Get("content").Exists() && len(s.unfinished) < wire.MaxParts {
		s.unfinished[index] = true
	}

	parts := fields.Get("content").Get("parts")
	kind := wire.LeadFrame
	for part := range rawjson.FirstElements(parts) {
		kind = max(kind, s.count(part))
	}
	frame.Kind = max(frame.Kind, kind)
	if index != 0 {
		return
	}
	for _, field := range fields {
		if field.Name != "content" {
			s.candidate.Set(field.Name, field.Value.Raw)
		}
	}
	// An event with a call is held back whole, so its text must not join one that the agent has.
	mayJoin := kind != wire.CallFrame
	for part := range rawjson.FirstElements(parts) {
		if s.addPart(part, mayJoin) {
			frame.Part = len(s.parts) - 1
		}
	}
}

// count adds a part to what the model has written, and returns the kind of frame that carries it.
func (s *assembler) count(part gjson.Result) wire.FrameKind {
	text, _, only := textOf(part)
	switch {
	case !only:
		s.Written += int64(len(cmp.Or(text, part.Get("functionCall").Raw)))
		return readPart(part).FrameKind()
	case text == "":
		return wire.LeadFrame
	}
	s.Written += int64(len(text))
	return wire.ContentFrame
}

// textOf returns a part's text, and whether that is all it holds.
func textOf(part gjson.Result) (text string, thought, only bool) {
	only = true
	for name, value := range fieldsOf(part) {
		switch name {
		case "text":
			text = value.Str
		case "thought":
			thought = value.Bool()
		default:
			only = false
		}
	}
	return text, thought, only
}

// addPart reports whether the part held anything, and was kept.
func (s *assembler) addPart(part gjson.Result, mayJoin bool) bool {
	text, thought, only := textOf(part)
	if only && text == "" {
		return false
	}
	var last *streamedPart
	if len(s.parts) > 0 {
		last = s.parts[len(s.parts)-1]
	}
	joins := only && mayJoin && last != nil && last.whole == nil && last.thought == thought
	if !joins {
		if len(s.parts) == wire.MaxParts {
			return false
		}
		last = &streamedPart{thought: thought}
		s.parts = append(s.parts, last)
	}
	if only {
		last.text.WriteString(text)
	} else {
		last.whole = new(readPart(part))
	}
	return true
}

func (p *streamedPart) part() wire.Part {
	if p.whole != nil {
		return *p.whole
	}
	raw := textPart(p.text.String())
	if p.thought {
		raw = rawjson.With(raw, "thought", "true")
	}
	return readPart(gjson.Parse(raw))
}

func (s *assembler) Reply() (string, []wire.Part) {
	var parts []wire.Part
	for _, streamed := range s.parts {
		parts = append(parts, streamed.part())
	}
	return rawjson.With(s.envelope.String(), "candidates", rawjson.List([]string{s.candidate.String()})), parts
}

func (s *assembler) Finished() bool { return s.anyFinished && len(s.unfinished) == 0 }

// Heartbeat is a blank line, since Google's SDKs fail on a comment.
func (*assembler) Heartbeat(out *wire.FrameWriter, _ string) { out.WriteString("\n\n") }

func (*assembler) Open(*wire.FrameWriter, string) {}

// End gives thoughts in events of their own, since Gemini CLI drops all of an event that begins with one.
func (*assembler) End(out *wire.FrameWriter, body string, parts []wire.Part, from int) {
	var others []wire.Part
	for _, part := range parts[from:] {
		if !gjson.Get(part.Raw, "thought").Bool() {
			others = append(others, part)
			continue
		}
		candidate := `{"index":0,"content":` + content("model", []string{part.Raw}) + `}`
		out.Data(oneLine(`{"candidates":[` + candidate + `]}`))
	}
	out.Data(oneLine(API{}.Join(body, others)))
}

// oneLine is for google-genai, which reads each line of data as an event.
func oneLine(event string) string { return gjson.Get(event, "@ugly").Raw }
