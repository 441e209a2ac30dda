package transcript

import (
	"errors"
	"io"

	"github.com/doomstop/doomstop/events/importers/otlp"
)

// maxProtobuf bounds a file of traces in protobuf, which is read whole.
const maxProtobuf = 256 << 20

// traces reads OTLP exports in JSON. Their events wait for the end of all input, since the spans
// of one trace may be in many files.
type traces struct{}

func (traces) recognises(d document) bool { return d.has("resourceSpans", "resource_spans") }

func (traces) read(r *Reader, d document) error {
	return r.addTraces((*otlp.File).AddJSON, []byte(d.root.Raw))
}

func (traces) endFile(*Reader) error { return nil }

func (r *Reader) readProtobuf(file io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(file, maxProtobuf+1))
	switch {
	case err != nil:
		return Refuse(unreadable(err))
	case len(data) > maxProtobuf:
		return Refuse(errors.New("the traces are larger than the limit of 256 MiB for one file; rotate it sooner"))
	}
	return r.addTraces((*otlp.File).AddProtobuf, data)
}

func (r *Reader) addTraces(add func(*otlp.File, []byte) error, data []byte) error {
	r.tracesFile = r.file.name
	if err := add(&r.traces, data); err != nil {
		return Refuse(err)
	}
	return nil
}

func (r *Reader) deliverTraces() error {
	r.item = Item{Imported: true, File: r.tracesFile}
	r.file.name = r.tracesFile
	for e := range r.traces.Events() {
		if err := r.reportRefusal(r.deliver(&e)); err != nil {
			return err
		}
	}
	return nil
}
