// Package transcript reads history from files: doomstop's own events, and the logs that
// agents already leave behind. It recognises each JSON document by its shape and turns it
// into checked events, holding one document in memory at a time. format.go lists the formats.
package transcript

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp"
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
	file    fileState
	formats []format
	*memory
	subAgents subAgentLogs
	// pause is set in the Reader of a sub-agent's log. It waits until the session has come to a time.
	pause      func(time.Time) bool
	runs       runs
	traces     otlp.File
	tracesFile string // the last that held any
	held       heldText
	followed   bool // for a Follower
}

// Refusal marks an error as the fault of one document.
type Refusal struct{ error }

// Refuse wraps cause in a Refusal.
func Refuse(cause error) error { return Refusal{cause} }

// fileState is what the documents of one file share.
type fileState struct {
	source
	recognised  bool
	unnamed     int // transcripts without an id so far
	strangers   int // unrecognised documents ahead of the first recognised one
	strangeLine int
}

// Read reads files, folders and "-" in order. It fails only if ctx ends or a callback fails.
func (r *Reader) Read(ctx context.Context, paths ...string) error {
	if r.formats == nil {
		r.formats = newFormats()
		r.memory = &memory{}
		r.tracks.limit = maxTracks
	}
	sources, total := r.list(paths)
	meter := &meter{total: total, report: r.Progress}
	sources = r.setSubAgentsAside(ctx, sources, meter)
	defer r.subAgents.abandon()
	for _, s := range sources {
		r.file = fileState{source: s}
		if err := r.readFile(ctx, meter); err != nil {
			return err
		}
		if err := r.subAgents.finishMet(); err != nil {
			return err
		}
	}
	if err := r.subAgents.finishAll(); err != nil {
		return err
	}
	for _, f := range r.formats {
		if spread, ok := f.(spreadFormat); ok {
			if err := r.reportRefusal(spread.endInput(r)); err != nil {
				return err
			}
		}
	}
	return r.deliverTraces()
}

func (r *Reader) readFile(ctx context.Context, meter *meter) error {
	content, done, err := r.open(r.file.source, meter)
	if err != nil {
		r.report(0, err)
		return nil
	}
	defer done()
	if isProtobuf(content) {
		r.item = Item{File: r.file.name}
		return r.reportRefusal(r.readProtobuf(content))
	}
	err = split(textOf(content), splitter{
		document: func(line int, data []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return r.settle(line, r.document(line, data))
		},
		boundary: r.endFile,
		broken:   r.report,
	})
	if err == nil {
		err = r.endFile()
	}
	if r.file.strangers > 0 && r.Skipped != nil {
		r.Skipped(r.file.name)
	}
	return err
}

// endFile delivers what was held back, at the end of a file or of a list of documents.
func (r *Reader) endFile() error {
	for _, f := range r.formats {
		if err := r.reportRefusal(f.endFile(r)); err != nil {
			return err
		}
	}
	return r.reportRefusal(r.flushText())
}

// reportRefusal reports a refusal of the document at hand, and passes any other error on.
func (r *Reader) reportRefusal(err error) error {
	if refusal, refused := errors.AsType[Refusal](err); refused {
		r.report(r.item.Line, refusal.error)
		return nil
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
		f.strangers++
		if f.strangers == 1 {
			f.strangeLine = line
		}
		return nil
	case f.strangers == 1:
		r.report(f.strangeLine, errUnrecognised)
	case f.strangers > 1:
		r.report(f.strangeLine, fmt.Errorf("%d documents from here on are %w", f.strangers, errUnrecognised))
	}
	f.recognised = true
	f.strangers = 0
	return r.reportRefusal(err)
}

func (r *Reader) document(line int, data []byte) error {
	r.item = Item{Data: data, File: r.file.name, Line: line}
	notEvent := r.decoder.Decode(data, &r.item.Event)
	if notEvent == nil {
		if redacted := events.RedactRecord(data); !bytes.Equal(redacted, data) {
			return r.document(line, redacted)
		}
		return r.Event(&r.item)
	}
	d, err := parseDocument(data)
	if err != nil {
		return err
	}
	r.item.Imported = true
	switch events.Type(d.word("type")) {
	case events.ToolCall, events.ToolResult, events.Usage, events.Turn, events.ProviderError, events.SessionEnd:
		return Refuse(notEvent)
	}
	if d.has("doomstop_export") {
		if r.Exported == nil {
			return Refuse(errors.New("this line is part of an export, which only `doomstop replay` reads"))
		}
		return r.Exported(data)
	}
	for _, f := range r.formats {
		if f.recognises(d) {
			return f.read(r, d)
		}
	}
	switch {
	case holdsCalls(d):
		return Refuse(errUnreadCalls)
	case d.has("session_id") && d.has("type", "step", "tool", "call_id"):
		return Refuse(notEvent)
	}
	return Refuse(errUnrecognised)
}

// deliver holds an imported event to the checks that Kafka's records pass, by way of the
// same bytes that `emit` publishes.
func (r *Reader) deliver(e *events.Event) error {
	// Room is left for the time that emit adds.
	const limit = events.MaxEventBytes - 64
	if !r.followed { // a hook must first match a call with what it was told
		e.Redact()
	}
	err := r.encode(e)
	if err != nil || len(r.item.Data) > limit {
		e.Conceal()
		if len(e.Arguments) > 0 {
			e.Arguments = quote(events.Fingerprint(e.Tool, events.Canonical(nil, e.Arguments)))
		}
		err = r.encode(e)
	}
	switch {
	case err == nil:
		return r.Event(&r.item)
	case max(len(e.SessionID), len(e.Tenant), len(e.KeyID)) > events.MaxIdentifier:
		return Refuse(err) // and so would every other event of the document be
	}
	r.report(r.item.Line, fmt.Errorf("%s event%s: %w", e.Type, ofStep(e.Step), err))
	return nil
}

func ofStep(step events.Step) string {
	if step == "" {
		return ""
	}
	return " of step " + string(step)
}

func (r *Reader) encode(e *events.Event) (err error) {
	r.item.Data, err = e.Encode()
	if err != nil {
		return err
	}
	return r.decoder.Decode(r.item.Data, &r.item.Event)
}
