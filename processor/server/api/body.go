package api

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on one request.
const (
	maxBodyBytes = 8 << 20
	maxEvents    = 10_000
)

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
		if line = bytes.TrimSpace(line); len(line) > 0 && len(texts) <= maxEvents {
			texts = append(texts, line)
		}
	}
	return texts
}
