package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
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
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.ContentLength > maxBodyBytes {
		access.Refuse(w, http.StatusRequestEntityTooLarge, tooLarge)
		return nil, false
	}
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	if encoding != "" && encoding != "identity" && encoding != "gzip" {
		access.Refuse(w, http.StatusUnsupportedMediaType, "send the body plain or with Content-Encoding: gzip")
		return nil, false
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	status, why := http.StatusRequestTimeout, "nothing was accepted: the body did not arrive whole; send it again"
	if err == nil && encoding == "gzip" {
		body, err = unzip(body)
		status, why = http.StatusBadRequest, "nothing was accepted: the body is not valid gzip"
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		status, why = http.StatusRequestEntityTooLarge, tooLarge
	}
	if err != nil {
		access.Refuse(w, status, why)
		return nil, false
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, true
}

func unzip(body []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, reader, maxBodyBytes))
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
		if array && decoder.PeekKind() == ']' {
			_, _ = decoder.ReadToken()
			continue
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
