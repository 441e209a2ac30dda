package wire

import (
	"bufio"
	"bytes"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A Frame is one server-sent event of a reply.
type Frame struct {
	// Raw is the event as it came, with the blank line that ends it.
	Raw  string
	Kind FrameKind
	// Opens is set on the event that an API wants before any other, and Last on the frame that
	// ends the stream.
	Opens, Last bool

	Part int // the index of the part that it adds to, or NoPart
}

// NoPart is the Part of a frame that adds to none.
const NoPart = -1

// FrameKind says what it means for an agent to have a frame.
type FrameKind int

const (
	// OtherFrame is a comment, a ping, or a frame that ends the reply.
	OtherFrame FrameKind = iota
	// LeadFrame is of no use without what follows it.
	LeadFrame
	// ContentFrame is text or thinking.
	ContentFrame
	// CallFrame is a piece of a call, of a provider's result, or of an unknown part. Once the
	// agent has one, no other ending is sure to fit.
	CallFrame
	// UsageFrame holds usage and nothing else.
	UsageFrame
	// FailureFrame is an error.
	FailureFrame
)

// An Assembler adds up the events of one API's stream, and can write another ending for it.
type Assembler interface {
	// Add takes in an event's data. It returns a frame with no Raw.
	Add(data gjson.Result) Frame
	// Reply returns the whole reply so far.
	Reply() (body string, parts []Part)
	Finished() bool
	Counts() *Tally
	// Heartbeat writes an event that says nothing, given the opening event if the agent has had it.
	Heartbeat(out *FrameWriter, opening string)
	// Open writes the events that begin a stream.
	Open(out *FrameWriter, body string)
	// End writes the events of the parts from one on, and those that end the stream.
	End(out *FrameWriter, body string, parts []Part, from int)
}

// A Tally is what a stream has shown of its cost.
type Tally struct {
	Written      int64
	UsageIsFinal bool
	piece        piece
}

func (t *Tally) Counts() *Tally { return t }

// Count adds the texts at some paths to what the model has written.
func (t *Tally) Count(fragment gjson.Result, paths ...string) {
	for _, path := range paths {
		t.Written += int64(len(fragment.Get(path).Str))
	}
}

// A Stream reads a streamed reply, and keeps track of how much of it the agent has.
type Stream struct {
	api       API
	events    *bufio.Scanner
	assembler Assembler
	failure   *Failure
	pieces    int64
	pattern   pattern // of the last event

	opened  bool   // the agent has the stream's first events
	passed  int    // and the start of this many parts
	frames  int    // in this many frames
	opening string // the data of the event that opened it
}

// ReadSize is how much of a stream is read at once, if so much has arrived.
const ReadSize = 32 << 10

// NewStream reads events of at most limit bytes each. It starts from buffer, which only Next uses, and may be nil.
func NewStream(buffer []byte, api API, body io.Reader, limit int) *Stream {
	events := bufio.NewScanner(body)
	events.Buffer(buffer, limit)
	events.Split(eventSplitter())
	return &Stream{api: api, events: events, assembler: api.NewAssembler()}
}

// eventSplitter splits at blank lines. It keeps every byte, so that frames can pass untouched.
func eventSplitter() bufio.SplitFunc {
	line := 0 // where the first line begins that has not been looked at
	return func(data []byte, atEOF bool) (int, []byte, error) {
		for {
			length := bytes.IndexByte(data[line:], '\n') + 1
			if length == 0 {
				break
			}
			blank := length == 1 || length == 2 && data[line] == '\r'
			line += length
			if blank {
				event := data[:line]
				line = 0
				return len(event), event, nil
			}
		}
		if atEOF && len(data) > 0 {
			line = 0
			return len(data), data, nil
		}
		return 0, nil, nil
	}
}

// Next returns the next frame as soon as it has arrived, and io.EOF after the last.
func (s *Stream) Next() (Frame, error) {
	if !s.events.Scan() {
		if err := s.events.Err(); err != nil {
			return Frame{}, err
		}
		return Frame{}, io.EOF
	}
	raw := s.events.Text()
	frame, repeats := s.pattern.repeat(raw, s.assembler.Counts())
	if !repeats {
		frame = s.read(raw)
	}
	if frame.Kind == ContentFrame || frame.Kind == CallFrame {
		s.pieces++
	}
	frame.Raw = raw
	return frame, nil
}

func (s *Stream) read(raw string) Frame {
	tally := s.assembler.Counts()
	tally.piece = piece{}
	s.pattern.forget()
	data := eventData(raw)
	if data == "[DONE]" {
		return Frame{Last: true, Part: NoPart}
	}
	if !rawjson.Valid(data) {
		return Frame{Part: NoPart}
	}
	event := gjson.Parse(data)
	frame := s.assembler.Add(event)
	if failure := failureIn(event); failure != nil {
		s.failure = failure
		frame.Kind = FailureFrame
		return frame
	}
	s.pattern.learn(raw, event, frame, tally.piece, s.api.Route().VaryingFields)
	return frame
}

func eventData(event string) string {
	var data strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(event, "\ufeff")) {
		if value, ok := strings.CutPrefix(line, "data:"); ok {
			if data.Len() > 0 {
				data.WriteByte('\n')
			}
			data.WriteString(strings.TrimSpace(value))
		}
	}
	return data.String()
}

// Written is how many bytes of text, thinking and arguments the model has written, in all choices.
func (s *Stream) Written() int64 { return s.assembler.Counts().Written }

// UsageIsFinal reports whether the stream has given its usage for the whole reply. Some give a
// running count, which falls short if the stream is cut.
func (s *Stream) UsageIsFinal() bool { return s.assembler.Counts().UsageIsFinal }

// Pieces counts the frames in which the model wrote something. Each is about a token or more.
func (s *Stream) Pieces() int64 { return s.pieces }

// Finished reports whether the model has stopped writing. The usage may be still to come.
func (s *Stream) Finished() bool { return s.assembler.Finished() }

// Reply returns what the frames so far add up to.
func (s *Stream) Reply() *Reply {
	body, parts := s.assembler.Reply()
	reply := newReply(s.api, body, parts)
	if s.failure != nil {
		reply.Failure = s.failure
	}
	return reply
}

// Passed notes that the agent has been sent a frame.
func (s *Stream) Passed(frame Frame) {
	if frame.Kind != OtherFrame {
		s.opened = true
		s.passed = max(s.passed, frame.Part+1)
		s.frames++
	}
	if frame.Opens {
		s.opening = eventData(frame.Raw)
	}
}

// HeartbeatComment is a sign of life for an API that has no event for the purpose.
const HeartbeatComment = ": doomstop\n\n"

// Heartbeat returns an event that changes nothing, and that this API's callers count as a sign of
// life. It and Passed may be called while another goroutine waits in Next.
func (s *Stream) Heartbeat() string {
	out := &FrameWriter{Sequence: s.frames}
	s.assembler.Heartbeat(out, s.opening)
	s.frames = out.Sequence
	return out.String()
}

// Opened reports whether the agent has any event of the reply.
func (s *Stream) Opened() bool { return s.opened }

// End returns the events that finish the agent's stream with an ending, in place of the frames
// that were held back. own is this stream's reply, and the ending's may be a later one.
func (s *Stream) End(own *Reply, held []Frame, e Ending, withUsage bool) string {
	out := &FrameWriter{Sequence: s.frames, WithUsage: withUsage}
	for _, frame := range held {
		if frame.Part != NoPart && frame.Part < s.passed { // the end of a part that the agent has begun
			out.WriteString(frame.Raw)
			out.Sequence++
		}
	}
	passed := min(s.passed, len(own.Parts))
	parts := own.Parts[:passed:passed]
	if passed == 0 {
		parts = e.opening()
	}
	if e.Reply == own {
		parts = append(parts, e.rest(passed)...)
	} else {
		parts = append(parts, restOfText(own.Parts, passed)...)
		parts = append(parts, e.rest(0)...)
	}

	body := e.envelope()
	if !s.opened {
		s.assembler.Open(out, body)
	} else if gjson.Get(body, "id").Str != own.ID {
		body = rawjson.WithString(body, "id", own.ID)
	}
	s.assembler.End(out, s.api.Join(body, parts), parts, passed)
	return out.String()
}

// restOfText returns the parts that finish a text of which the agent has the start.
func restOfText(parts []Part, passed int) []Part {
	end := passed
	for passed > 0 && end < len(parts) && parts[end].Continues && parts[end].FrameKind() == ContentFrame {
		end++
	}
	return parts[passed:end]
}

// A FrameWriter writes server-sent events.
type FrameWriter struct {
	strings.Builder
	Sequence  int
	WithUsage bool // where the caller has to ask for it
}

func (w *FrameWriter) Data(text string) {
	for line := range strings.Lines(text) {
		w.WriteString("data: " + line)
	}
	w.WriteString("\n\n")
}

// Event writes an event whose name is also its field "type".
func (w *FrameWriter) Event(name string, fields rawjson.Object) {
	fields["type"] = name
	w.WriteString("event: " + name + "\n")
	w.Data(fields.String())
}
