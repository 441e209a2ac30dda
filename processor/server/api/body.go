package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/processor/server/access"
)

// Limits on one request.
const (
	maxBodyBytes   = 8 << 20
	maxExportBytes = 64 << 20 // what OpenTelemetry's exporters send at most
	maxEvents      = 10_000
)

const (
	bodyTimeout = 30 * time.Second
	tooLarge    = "nothing was accepted: a request may hold 8 MiB and 10,000 events; split it"
)

// A bodyKind says how the bodies of one way in are read.
type bodyKind struct {
	maxBytes int64
	tooLarge string
	// freeBytes is the size up to which a body needs no room.
	freeBytes int64
	// growth is how many times its size a body is counted as, within the largest of its class.
	growth int64
}

var (
	// A small body of events takes little more than its connection does, and an agent may be waiting.
	eventsBody = bodyKind{maxBytes: maxBodyBytes, tooLarge: tooLarge, freeBytes: smallBodyBytes, growth: 1}
	// A short span makes events many times as long.
	exportBody = bodyKind{
		maxBytes: maxExportBytes,
		tooLarge: "nothing was accepted: a request may hold 64 MiB, and 10,000 spans of model calls and tool calls; split it",
		growth:   16,
	}
)

// readBody returns a request's events, unzipped, or else refuses the request.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	return s.readBodyOf(eventsBody, w, r)
}

func (s *Server) readBodyOf(kind bodyKind, w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.ContentLength > kind.maxBytes {
		access.Refuse(w, http.StatusRequestEntityTooLarge, kind.tooLarge)
		return nil, false
	}
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	zipped := encoding == "gzip"
	if encoding != "" && encoding != "identity" && !zipped {
		access.Refuse(w, http.StatusUnsupportedMediaType, "send the body plain or with Content-Encoding: gzip")
		return nil, false
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := kind.read(w, r, zipped)
	_, oversized := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		_ = control.SetReadDeadline(time.Time{})
	case oversized:
		access.Refuse(w, http.StatusRequestEntityTooLarge, kind.tooLarge)
	case errors.Is(err, errNoRoom):
		s.refusals.WithLabelValues("memory").Inc()
		tooMany(w, r, time.Second, err.Error())
	case zipped && !errors.Is(err, os.ErrDeadlineExceeded):
		access.Refuse(w, http.StatusBadRequest, "nothing was accepted: the body is not valid gzip")
	default:
		access.Refuse(w, http.StatusRequestTimeout, "nothing was accepted: the body did not arrive whole; send it again")
	}
	return body, err == nil
}

// read takes room only as the body proves to need it, since the size of one that is zipped or
// chunked is not known before. Until it ends, such a body counts as the largest of its class.
func (k bodyKind) read(w http.ResponseWriter, r *http.Request, zipped bool) ([]byte, error) {
	source := http.MaxBytesReader(w, r.Body, k.maxBytes)
	size := r.ContentLength
	if zipped {
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		source = http.MaxBytesReader(w, unzipped, k.maxBytes)
		size = -1
	}
	ticket := ticketOf(r)
	grant := access.From(r.Context())
	body, err := io.ReadAll(io.LimitReader(source, smallBodyBytes+1))
	limit := int64(smallBodyBytes)
	for err == nil && int64(len(body)) > limit {
		class := classOf(max(size, limit+1))
		limit = class.maxBytes
		if size >= 0 {
			limit = size
		}
		if err := ticket.take(r.Context(), grant, class, k.growth*limit); err != nil {
			return nil, err
		}
		body, err = readMore(body, io.LimitReader(source, limit+1-int64(len(body))), size)
	}
	read := int64(len(body))
	if err == nil && read > k.freeBytes && read <= smallBodyBytes {
		err = ticket.take(r.Context(), grant, classOf(read), k.growth*read)
	}
	ticket.shrink(k.growth * read)
	return body, err
}

// readMore returns a body whose start has been read. Its size is negative if it is not known.
func readMore(start []byte, rest io.Reader, size int64) ([]byte, error) {
	whole := io.MultiReader(bytes.NewReader(start), rest)
	if size < 0 {
		return io.ReadAll(whole)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(whole, body)
	return body, err
}

// split cuts a body into the texts of its events, and stops once there are too many. Text
// that is not JSON stays in the list, for the event decoder to explain at its index.
func split(body []byte) (texts [][]byte) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	array := decoder.PeekKind() == '['
	if array {
		_, _ = decoder.ReadToken() // the bracket just seen
	}
	for len(texts) <= maxEvents {
		if array && decoder.StackDepth() > 0 && decoder.PeekKind() == ']' {
			_, _ = decoder.ReadToken() // after a fault, ReadValue meets it too
		}
		rest := body[decoder.InputOffset():]
		value, err := decoder.ReadValue()
		switch end := int(decoder.InputOffset()); {
		case err == nil:
			texts = append(texts, body[end-len(value):end])
		case errors.Is(err, io.EOF):
			return texts
		case array:
			// Nothing marks where an array's next event starts, so the rest is one broken event.
			// The added brace keeps it broken if all it lacks is the comma before it.
			return append(texts, append(bytes.Clone(bytes.TrimLeft(rest, ", \t\r\n")), '{'))
		default:
			return lines(body)
		}
	}
	return texts
}

func lines(body []byte) (texts [][]byte) {
	for line := range bytes.Lines(body) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && len(texts) <= maxEvents {
			texts = append(texts, line)
		}
	}
	return texts
}
