// Package rawjson reads and edits JSON as text, so that what is not changed keeps its bytes.
package rawjson

import (
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Members are the fields of a JSON object, found in one pass so that a large value is
// not scanned again for each field after it.
type Members []Member

// A Member is one field of an object.
type Member struct {
	Name  string
	Value gjson.Result
}

// MaxMembers is far more fields than any message or block has. A member takes many times the
// bytes of a short field.
const MaxMembers = 1024

// MembersOf leaves out fields that are null, and returns none for anything but an object.
func MembersOf(object gjson.Result) Members {
	if !object.IsObject() {
		return nil
	}
	fields := make(Members, 0, 4)
	for name, value := range object.ForEach {
		if len(fields) == MaxMembers { // the rest count only in digests
			return append(fields, Member{Value: object})
		}
		if value.Type != gjson.Null {
			fields = append(fields, Member{name.Str, value})
		}
	}
	return fields
}

// Get returns the value of the first of the names that is present.
func (fields Members) Get(names ...string) gjson.Result {
	for _, name := range names {
		for i := range fields {
			if fields[i].Name == name {
				return fields[i].Value
			}
		}
	}
	return gjson.Result{}
}

// Text returns a field that is a string or a number, and "" for any other.
func (fields Members) Text(names ...string) string {
	value := fields.Get(names...)
	if value.Type == gjson.Number {
		return value.String()
	}
	return value.Str
}

// JSON returns a copy of a field as it is written, or nil.
func (fields Members) JSON(names ...string) jsontext.Value {
	value := fields.Get(names...)
	if !value.Exists() {
		return nil
	}
	return jsontext.Value(value.Raw)
}

// Elements yields a list's elements one at a time, and any other value but null as itself.
func Elements(list gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		switch {
		case list.IsArray():
			list.ForEach(func(_, element gjson.Result) bool { return yield(element) })
		case list.Type != gjson.Null:
			yield(list)
		}
	}
}

// MaxElements is more than any model writes in one list.
const MaxElements = 4096

// FirstElements is Elements for a caller that keeps something of each.
func FirstElements(list gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		count := 0
		for element := range Elements(list) {
			count++
			if count > MaxElements || !yield(element) {
				return
			}
		}
	}
}

// Sole returns the one member of an object that holds something, apart from some names. It
// returns none if there are several.
func Sole(object gjson.Result, apartFrom ...string) Member {
	var sole Member
	for name, value := range object.ForEach {
		empty := value.Type == gjson.Null || value.Raw == `""` || value.Raw == "[]"
		if empty || slices.Contains(apartFrom, name.Str) {
			continue
		}
		if sole.Value.Exists() {
			return Member{}
		}
		sole = Member{name.Str, value}
	}
	return sole
}
