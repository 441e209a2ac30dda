// Package transcript reads history from files: doomstop's own events, and the logs that
// agents already leave behind (OpenAI and Anthropic conversations, request bodies and
// Claude Code sessions). It recognises each JSON document by its shape and turns it into
// checked events, holding one document in memory at a time.
package transcript

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// Item is one event and where it came from. It is valid until the callback returns.
type Item struct {
	Event events.Event
	// Data is the event as JSON, which decodes to Event.
	Data []byte
	// Imported is false for a document that was an event already.
	Imported bool
	Label    Label
	File     string
	Line     int
}

// Label is what a transcript says about itself.
type Label struct {
	Source string
	// Success is the task's outcome, or nil if unknown.
	Success *bool
}

// Problem is a part of the input that could not be read.
type Problem struct {
	File  string
	Line  int // 0 for the file as a whole
	Cause error
}

func (p *Problem) Error() string {
	if p.Line == 0 {
		return events.Printable(fmt.Sprintf("%s: %v", p.File, p.Cause))
	}
	return events.Printable(fmt.Sprintf("%s:%d: %v", p.File, p.Line, p.Cause))
}

func (p *Problem) Unwrap() error { return p.Cause }

// Reader turns files into events. Event and Problem are required.
type Reader struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Event receives every event in order. An error ends the reading.
	Event func(*Item) error
	// Problem receives what could not be read. Reading goes on after it.
	Problem func(*Problem)
	// Skipped hears of a file, found in a folder, that holds no history.
	Skipped func(file string)
	// Exported receives the lines of a file written by `doomstop export`. It returns a
	// Refusal for a line that it cannot use; any other error ends the reading.
	Exported func(line []byte) error
	// Progress hears how many bytes of the files, as stored, have been read, and their
	// total, which is 0 if unknown.
	Progress func(done, total int64)

	decoder events.Decoder
	item    Item
	seen    recent[struct{}]
	claude  claudeCode
	file    fileState
}

// Refusal marks an error as the fault of one document.
type Refusal struct{ error }

// Refuse wraps cause in a Refusal.
func Refuse(cause error) error { return Refusal{cause} }

// fileState is what the documents of one file share.
type fileState struct {
	source
	recognised  bool
	unnamed     int       // transcripts without an id so far
	loose       []message // a conversation written as one message per document
	looseLine   int
	looseBytes  int
	strangers   int // unrecognised documents ahead of the first recognised one
	strangeLine int
	claudeCode  bool
}

var errUnrecognised = errors.New("neither an event (with type and session_id) nor a transcript (with messages)")

// Read reads files, folders and "-" in order. It fails only if ctx ends or a callback fails.
func (r *Reader) Read(ctx context.Context, paths ...string) error {
	sources, total := r.list(paths)
	meter := &meter{total: total, report: r.Progress}
	for _, s := range sources {
		r.file = fileState{source: s}
		if err := r.readFile(ctx, meter); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readFile(ctx context.Context, meter *meter) error {
	text, err := r.open(r.file.source, meter)
	if err != nil {
		r.report(0, err)
		return nil
	}
	defer text.Close()
	err = split(text, splitter{
		document: func(line int, data []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return r.settle(line, r.document(line, data))
		},
		boundary: r.flushLoose,
		broken:   r.report,
	})
	if err == nil {
		err = r.flushLoose()
	}
	if r.file.strangers > 0 && r.Skipped != nil {
		r.Skipped(r.file.name)
	}
	return err
}

func (r *Reader) report(line int, cause error) {
	r.Problem(&Problem{File: r.file.name, Line: line, Cause: cause})
}

// settle reports a refusal and passes any other error on. Folders hold JSON that is not
// history, so there a strange document is a problem only in a file that also holds history.
func (r *Reader) settle(line int, err error) error {
	f := &r.file
	refusal, refused := errors.AsType[Refusal](err)
	switch {
	case refused && errors.Is(refusal.error, errUnrecognised) && f.walked && !f.recognised:
		if f.strangers++; f.strangers == 1 {
			f.strangeLine = line
		}
		return nil
	case f.strangers == 1:
		r.report(f.strangeLine, errUnrecognised)
	case f.strangers > 1:
		r.report(f.strangeLine, fmt.Errorf("%d documents from here on are %w", f.strangers, errUnrecognised))
	}
	f.recognised, f.strangers = true, 0
	if refused {
		r.report(line, refusal.error)
		return nil
	}
	return err
}

// shape holds the fields by which a document that is not an event is recognised.
type shape struct {
	Export        present `json:"doomstop_export"`
	Messages      present `json:"messages"`
	Input         present `json:"input"`
	Model         present `json:"model"`
	Role          present `json:"role"`
	Type          word    `json:"type"`
	SessionID     present `json:"session_id"`
	ClaudeSession present `json:"sessionId"`
	UUID          present `json:"uuid"`
	LeafUUID      present `json:"leafUuid"`
	MessageID     present `json:"messageId"`
}

func (r *Reader) document(line int, data []byte) error {
	r.item = Item{Data: data, File: r.file.name, Line: line}
	notEvent := r.decoder.Decode(data, &r.item.Event)
	if notEvent == nil {
		return r.Event(&r.item)
	}
	if jsontext.Value(data).Kind() != '{' && jsontext.Value(data).IsValid() {
		return Refuse(errUnrecognised)
	}
	var s shape
	if err := unmarshal(data, &s); err != nil {
		return err
	}
	r.item.Imported = true
	switch events.Type(s.Type) {
	case events.ToolCall, events.ToolResult, events.Usage, events.Turn, events.ProviderError, events.SessionEnd:
		return Refuse(notEvent)
	}
	switch {
	case bool(s.Export) && r.Exported != nil:
		return r.Exported(data)
	case bool(s.Export):
		return Refuse(errors.New("this line is part of an export, which only `doomstop replay` reads"))
	case bool(s.Messages || s.Input && s.Model && !s.Role):
		return r.conversation(data)
	case bool(s.Role):
		return r.looseMessage(line, data)
	case s.Type != "" && (bool(s.ClaudeSession || s.UUID || s.LeafUUID || s.MessageID) || r.file.claudeCode && !bool(s.SessionID)):
		r.file.claudeCode = true
		return r.claudeLine(s.Type, data)
	case bool(s.SessionID):
		return Refuse(notEvent)
	}
	return Refuse(errUnrecognised)
}

// deliver holds an imported event to the checks that Kafka's records pass, by way of the
// same bytes that `emit` publishes.
func (r *Reader) deliver(e *events.Event) error {
	// Room is left for the time that emit adds.
	const limit = events.MaxEventBytes - 64
	err := r.encode(e)
	if (err != nil || len(r.item.Data) > limit) && len(e.Output)+len(e.Arguments) > 0 {
		if len(e.Output) > 0 {
			e.Output, e.OutputHash = nil, events.OutputHash(e.Output)
		} else {
			e.Arguments = quote(events.Fingerprint(e.Tool, events.Canonical(nil, e.Arguments)))
		}
		err = r.encode(e)
	}
	if err != nil {
		return Refuse(err)
	}
	return r.Event(&r.item)
}

func (r *Reader) encode(e *events.Event) (err error) {
	if r.item.Data, err = e.Encode(); err != nil {
		return err
	}
	return r.decoder.Decode(r.item.Data, &r.item.Event)
}

// unmarshal refuses a document in words that quote none of its content.
func unmarshal(data []byte, into any) error {
	err := json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*jsontext.SyntacticError](err); !ok {
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.Err != nil {
			return Refuse(fmt.Errorf("%s: %w", wrong.JSONPointer, wrong.Err))
		} else if ok {
			return Refuse(fmt.Errorf("%s: is the wrong kind of JSON value", wrong.JSONPointer))
		}
	}
	return Refuse(invalidJSON(err))
}

func invalidJSON(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: the document is cut off")
	}
	return fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset+1)
}
