package provider

import (
	"iter"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// members are the fields of a JSON object, found in one pass so that a large value is
// not scanned again for each field after it.
type members []member

type member struct {
	name  string
	value gjson.Result
}

// maxMembers is far more fields than any message or block has. A member takes many times the
// bytes of a short field.
const maxMembers = 1024

// membersOf leaves out fields that are null, and returns none for anything but an object.
func membersOf(object gjson.Result) members {
	if !object.IsObject() {
		return nil
	}
	fields := make(members, 0, 4)
	for name, value := range object.ForEach {
		if len(fields) == maxMembers { // the rest count only in digests
			return append(fields, member{value: object})
		}
		if value.Type != gjson.Null {
			fields = append(fields, member{name.Str, value})
		}
	}
	return fields
}

// get returns the value of the first of the names that is present.
func (fields members) get(names ...string) gjson.Result {
	for _, name := range names {
		for i := range fields {
			if fields[i].name == name {
				return fields[i].value
			}
		}
	}
	return gjson.Result{}
}

// text returns a field that is a string or a number, and "" for any other.
func (fields members) text(names ...string) string {
	value := fields.get(names...)
	if value.Type == gjson.Number {
		return value.String()
	}
	return value.Str
}

// json returns a copy of a field as it is written, or nil.
func (fields members) json(names ...string) jsontext.Value {
	value := fields.get(names...)
	if !value.Exists() {
		return nil
	}
	return jsontext.Value(value.Raw)
}

// elementsOf yields a list's elements one at a time, and any other value but null as itself.
func elementsOf(list gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		switch {
		case list.IsArray():
			list.ForEach(func(_, element gjson.Result) bool { return yield(element) })
		case list.Type != gjson.Null:
			yield(list)
		}
	}
}

// firstElementsOf is elementsOf for a caller that keeps something of each.
func firstElementsOf(list gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		count := 0
		for element := range elementsOf(list) {
			count++
			if count > maxReplyParts || !yield(element) {
				return
			}
		}
	}
}
