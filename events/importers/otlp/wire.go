package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// A wire walks the messages of an export where they lie, in either encoding. The generated types
// would make a struct of some hundred bytes from each two bytes of an empty message.
type wire struct {
	isJSON bool
	// damaged is set by any message that cannot be read. What was read of it means nothing.
	damaged bool
}

// A field is one value of a message. It points into the export, so copy what must be kept.
type field struct {
	// data is a message or a string, or in JSON any other value as it is written.
	data   string
	number uint64
	shape  shape
}

type shape uint8

const (
	absent shape = iota
	asBytes
	asNumber
	asObject
	asLiteral
)

// A schema names the fields of a message by their numbers, in lower case and without underscores.
type schema []string

func (s schema) number(name string) protowire.Number {
	for number, known := range s {
		if known != "" && spells(name, known) {
			return protowire.Number(number)
		}
	}
	return 0
}

// spells reports whether a name in camel case or in snake case is that of a field.
func spells(name, known string) bool {
	const lowerCase = 'a' - 'A'
	for i := range len(name) {
		switch {
		case name[i] == '_':
		case known == "" || name[i]|lowerCase != known[0]:
			return false
		default:
			known = known[1:]
		}
	}
	return known == ""
}

// each visits the fields of a message, and each item of a list as a field of its own.
func (w *wire) each(message field, fields schema, visit func(protowire.Number, field)) {
	switch {
	case message.shape == absent:
	case w.isJSON && message.shape == asObject:
		eachInJSON(message.data, fields, visit)
	case !w.isJSON && message.shape == asBytes:
		w.eachInProtobuf(message.data, visit)
	default:
		w.damaged = true
	}
}

// last returns the field of a message that has a number. It is absent if there is none.
func (w *wire) last(message field, fields schema, wanted protowire.Number) (found field) {
	w.each(message, fields, func(number protowire.Number, f field) {
		if number == wanted {
			found = f
		}
	})
	return found
}

func (w *wire) eachInProtobuf(message string, visit func(protowire.Number, field)) {
	for rest := bytesOf(message); len(rest) > 0; {
		number, kind, size := protowire.ConsumeTag(rest)
		if size < 0 {
			w.damaged = true
			return
		}
		rest = rest[size:]
		f := field{shape: asNumber}
		switch kind {
		case protowire.BytesType:
			var data []byte
			data, size = protowire.ConsumeBytes(rest)
			f = field{shape: asBytes, data: stringOf(data)}
		case protowire.VarintType:
			f.number, size = protowire.ConsumeVarint(rest)
		case protowire.Fixed64Type:
			f.number, size = protowire.ConsumeFixed64(rest)
		default:
			size = protowire.ConsumeFieldValue(number, kind, rest)
		}
		if size < 0 {
			w.damaged = true
			return
		}
		rest = rest[size:]
		visit(number, f)
	}
}

// eachInJSON needs valid JSON.
func eachInJSON(object string, fields schema, visit func(protowire.Number, field)) {
	gjson.Parse(object).ForEach(func(name, value gjson.Result) bool {
		switch number := fields.number(name.Str); {
		case number == 0 || value.Type == gjson.Null:
		case value.IsArray():
			value.ForEach(func(_, item gjson.Result) bool {
				visit(number, fieldOf(item))
				return true
			})
		default:
			visit(number, fieldOf(value))
		}
		return true
	})
}

func fieldOf(value gjson.Result) field {
	switch {
	case value.IsObject():
		return field{shape: asObject, data: value.Raw}
	case value.Type == gjson.String:
		return field{shape: asBytes, data: value.Str}
	}
	return field{shape: asLiteral, data: value.Raw}
}

// unsigned reads a number, which JSON may have as a string or with an exponent.
func (w *wire) unsigned(f field) uint64 {
	if f.shape == asNumber {
		return f.number
	}
	if n, err := strconv.ParseUint(f.data, 10, 64); err == nil {
		return n
	}
	n, err := strconv.ParseFloat(f.data, 64)
	inRange := n >= 0 && n < math.MaxUint64
	if err != nil || !inRange {
		w.damaged = true
		return 0
	}
	return uint64(n)
}

// id fills in the id of a trace or a span, if the field has one of that size. OTLP's JSON has ids in
// hex, but protobuf's own JSON has them in base64.
func (w *wire) id(into []byte, f field) {
	var err error
	var room [2 * len(traceID{})]byte
	id := bytesOf(f.data)
	switch {
	case !w.isJSON:
	case len(id) == hex.EncodedLen(len(into)):
		id, err = hex.AppendDecode(room[:0], id)
	case len(id) == base64.StdEncoding.EncodedLen(len(into)):
		id, err = base64.StdEncoding.AppendDecode(room[:0], id)
	default:
		return
	}
	if err == nil && len(id) == len(into) {
		copy(into, id)
	}
}

// The fields of KeyValue, of AnyValue, and of its two kinds of list.
const (
	keyField   protowire.Number = 1
	valueField protowire.Number = 2

	stringField protowire.Number = 1
	boolField   protowire.Number = 2
	intField    protowire.Number = 3
	doubleField protowire.Number = 4
	arrayField  protowire.Number = 5
	objectField protowire.Number = 6
	bytesField  protowire.Number = 7

	itemsField protowire.Number = 1
)

var (
	pairSchema  = schema{keyField: "key", valueField: "value"}
	listSchema  = schema{itemsField: "values"}
	valueSchema = schema{stringField: "stringvalue", boolField: "boolvalue", intField: "intvalue",
		doubleField: "doublevalue", arrayField: "arrayvalue", objectField: "kvlistvalue", bytesField: "bytesvalue"}
)

// pair reads a KeyValue.
func (w *wire) pair(message field) (key string, value field) {
	w.each(message, pairSchema, func(number protowire.Number, f field) {
		switch number {
		case keyField:
			key = f.data
		case valueField:
			value = f
		}
	})
	return key, value
}

// choice returns the one field that an AnyValue has set, or 0.
func (w *wire) choice(value field) (which protowire.Number, chosen field) {
	w.each(value, valueSchema, func(number protowire.Number, f field) {
		if number <= bytesField {
			which = number
			chosen = f
		}
	})
	return which, chosen
}

// text returns an AnyValue that is a string as it is, and any other as JSON.
func (w *wire) text(value field) (text string, present bool) {
	which, chosen := w.choice(value)
	if which == 0 || which == stringField {
		return chosen.data, which != 0
	}
	return stringOf(w.appendJSON(make([]byte, 0, len(value.data)), value, 0)), true
}

// maxValueDepth bounds the nesting of an attribute's value. What lies deeper reads as left out.
const maxValueDepth = 32

func (w *wire) appendJSON(out []byte, value field, depth int) []byte {
	if depth > maxValueDepth {
		return append(out, `"[omitted]"`...)
	}
	which, f := w.choice(value)
	switch {
	case which == 0:
		return append(out, "null"...)
	case which == arrayField || which == objectField:
		return w.appendList(out, f, which == objectField, depth)
	case which == bytesField && !w.isJSON:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), bytesOf(f.data)), '"')
	case which == stringField || which == bytesField:
		return appendQuoted(out, f.data)
	case f.shape != asNumber && gjson.Valid(f.data):
		return append(out, f.data...)
	case f.shape != asNumber:
		return appendQuoted(out, f.data)
	case which == boolField:
		return strconv.AppendBool(out, f.number != 0)
	case which == intField:
		return strconv.AppendInt(out, int64(f.number), 10)
	}
	double := math.Float64frombits(f.number)
	if math.IsNaN(double) || math.IsInf(double, 0) {
		return append(out, `"NaN"`...)
	}
	return strconv.AppendFloat(out, double, 'g', -1, 64)
}

func (w *wire) appendList(out []byte, list field, named bool, depth int) []byte {
	brackets := "[]"
	if named {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	start := len(out)
	w.each(list, listSchema, func(number protowire.Number, item field) {
		if number != itemsField || w.damaged {
			return
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if named {
			var key string
			key, item = w.pair(item)
			out = append(appendQuoted(out, key), ':')
		}
		out = w.appendJSON(out, item, depth+1)
	})
	return append(out, brackets[1])
}

func appendQuoted(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // invalid UTF-8 becomes U+FFFD
	return out
}

// stringOf and bytesOf share their memory, which nothing may then write to.
func stringOf(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
func bytesOf(text string) []byte  { return unsafe.Slice(unsafe.StringData(text), len(text)) }
