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
	maxBodyBytes = 8 << 20
	maxEvents    = 10_000
)

const (
	bodyTimeout = 30 * time.Second
	tooLarge    = "nothing was accepted: a request may hold 8 MiB and 10,000 events; split it"
)

// readBody returns a request's body, unzipped, or else refuses the request.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.ContentLength > maxBodyBytes {
		access.Refuse(w, http.StatusRequestEntityTooLarge, tooLarge)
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
	body, err := readWithinRoom(w, r, zipped)
	_, oversized := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		_ = control.SetReadDeadline(time.Time{})
	case oversized:
		access.Refuse(w, http.StatusRequestEntityTooLarge, tooLarge)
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

// readWithinRoom reserves memory only once the body has proved large, since the size of one that
// is zipped or chunked is not known before.
func readWithinRoom(w http.ResponseWriter, r *http.Request, zipped bool) ([]byte, error) {
	source := http.MaxBytesReader(w, r.Body, maxBodyBytes)
	size := r.ContentLength
	if zipped {
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		source = http.MaxBytesReader(w, unzipped, maxBodyBytes)
		size = -1
	}
	start, err := io.ReadAll(io.LimitReader(source, smallBodyBytes+1))
	if err != nil || len(start) <= smallBodyBytes {
		return start, err
	}
	if size < 0 {
		size = maxBodyBytes
	}
	ticket := ticketOf(r)
	if err := ticket.take(r.Context(), size); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.MultiReader(bytes.NewReader(start), source))
	ticket.shrink(int64(len(body)))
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
