package otlp

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/encoding/protowire"
)

// An Encoding is the media type of a request. Its answer has the same one.
type Encoding string

const (
	Protobuf Encoding = "application/x-protobuf"
	JSON     Encoding = "application/json"
)

// EncodingOf returns the encoding that a media type names, and whether it names one.
func EncodingOf(mediaType string) (Encoding, bool) {
	switch mediaType {
	case string(Protobuf), "application/protobuf":
		return Protobuf, true
	case string(JSON):
		return JSON, true
	}
	return "", false
}

// Add reads the body of a request.
func (x *Export) Add(encoding Encoding, body []byte) error {
	if encoding == JSON {
		return x.AddJSON(body)
	}
	return x.AddProtobuf(body)
}

// The numbers of the fields of ExportTraceServiceResponse, its partial success, and google.rpc.Status.
const (
	partialSuccessField protowire.Number = 1
	rejectedSpansField  protowire.Number = 1
	messageField        protowire.Number = 2
)

// Accept answers that an export was taken, but for some spans, which must not be sent again.
func (e Encoding) Accept(w http.ResponseWriter, rejected int, cause error) {
	if rejected == 0 {
		e.answer(w, http.StatusOK, nil, struct{}{})
		return
	}
	why := strings.ToValidUTF8(cause.Error(), "")
	partial := protowire.AppendTag(nil, rejectedSpansField, protowire.VarintType)
	partial = protowire.AppendVarint(partial, uint64(rejected))
	partial = appendField(partial, messageField, []byte(why))
	e.answer(w, http.StatusOK, appendField(nil, partialSuccessField, partial),
		map[string]any{"partialSuccess": map[string]string{"rejectedSpans": strconv.Itoa(rejected), "errorMessage": why}})
}

// Refuse answers with an error. Exporters try again after 429 and 503, and after no other that doomstop sends.
func (e Encoding) Refuse(w http.ResponseWriter, status int, why string) {
	e.answer(w, status, appendField(nil, messageField, []byte(why)), map[string]string{"message": why})
}

func (e Encoding) answer(w http.ResponseWriter, status int, asProtobuf []byte, asJSON any) {
	w.Header().Set("Content-Type", string(e))
	w.WriteHeader(status)
	if e == JSON {
		_ = json.MarshalWrite(w, asJSON, json.Deterministic(true)) // the sender may have gone
		return
	}
	_, _ = w.Write(asProtobuf)
}

func appendField(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}
