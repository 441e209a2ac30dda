package gateway

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// bulkSize is the size from which a reply with a BulkField is passed on as it comes.
const bulkSize = 1 << 20

// readBulk reads a reply that may be too large to hold, and returns its other fields. The agent
// knows that a large one has ended only when the handler returns, after the charge is settled.
func (a *ask) readBulk(field string) (rest string, _ error) {
	x := a.x
	start, err := io.ReadAll(io.LimitReader(a.response.Body, bulkSize))
	x.count(len(start))
	if err != nil || len(start) < bulkSize {
		a.body = a.upstream.scrub(string(start))
		return a.body, err
	}
	x.begin(a.response)
	reply := io.TeeReader(io.MultiReader(bytes.NewReader(start), a.response.Body), passer{x.caller, a.upstream})
	rest = fieldsApartFrom(field, reply)
	_, err = io.Copy(io.Discard, reply)
	return rest, err
}

// fieldsApartFrom reads an object as far as it is valid, and holds little of one field at a time.
func fieldsApartFrom(skipped string, object io.Reader) string {
	fields := rawjson.Fields{}
	budget := &io.LimitedReader{R: object, N: maxBody}
	decoder := jsontext.NewDecoder(budget, rawjson.Lenient())
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return ""
	}
	for decoder.PeekKind() == '"' {
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		name := token.String()
		if name == skipped && decoder.PeekKind() == '[' {
			skipList(decoder, budget)
		} else if value, err := decoder.ReadValue(); err == nil {
			fields.Set(name, string(value))
		}
	}
	return fields.String()
}

// skipList charges no element to the budget, though each must fit in it. An error shows at the next read.
func skipList(decoder *jsontext.Decoder, budget *io.LimitedReader) {
	left := budget.N
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != ']' {
		_, err = decoder.ReadValue()
		budget.N = left
	}
	_, _ = decoder.ReadToken()
}
