package chat

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A streamedCall adds up the fragments of one call of a Chat message.
type streamedCall struct {
	index string
	// fields are the call's own, and inner those of its "function" or "custom". The first
	// fragment that gives one a value decides it.
	fields, inner rawjson.Fields
	innerName     string
	// arguments are the pieces of text in the inner field argumentsName.
	arguments     strings.Builder
	argumentsName string
}

func newStreamedCall(piece gjson.Result) *streamedCall {
	return &streamedCall{index: piece.Get("index").Raw, fields: rawjson.Fields{}, inner: rawjson.Fields{}}
}

// echoes reports whether the call has nothing that tells it from an earlier one.
func (c *streamedCall) echoes(earlier *streamedCall) bool {
	sameHead := c.index == earlier.index && c.inner["name"] == earlier.inner["name"] && (c.id() == "" || c.id() == earlier.id())
	return sameHead && c.arguments.Len() == 0 && !c.whole()
}

func (c *streamedCall) add(piece gjson.Result) {
	for name, value := range piece.ForEach {
		switch {
		case name.Str == "index":
		case (name.Str == "function" || name.Str == "custom") && value.IsObject():
			c.innerName = name.Str
			c.addInner(value)
		case c.fields.Get(name.Str).String() == "":
			c.fields.Set(name.Str, value.Raw)
		}
	}
}

func (c *streamedCall) addInner(inner gjson.Result) {
	for name, value := range inner.ForEach {
		switch {
		case (name.Str == "arguments" || name.Str == "input") && value.Type == gjson.String:
			c.argumentsName = name.Str
			c.arguments.WriteString(value.Str)
		case c.inner.Get(name.Str).String() == "":
			c.inner.Set(name.Str, value.Raw)
		}
	}
}

func (c *streamedCall) String() string {
	if c.argumentsName != "" && (c.arguments.Len() > 0 || !c.inner.Get(c.argumentsName).IsObject()) {
		c.inner[c.argumentsName] = rawjson.String(c.arguments.String())
	}
	if c.innerName != "" {
		c.fields[c.innerName] = c.inner.String()
	}
	return c.fields.String()
}

// continuedBy returns the call that a fragment goes on with, or nil if it begins one. Neither
// the index nor the id settles that alone. Some servers give every call the same index, or none,
// and others give every call the same id, or every fragment a new one.
func continuedBy(piece gjson.Result, calls []*streamedCall) *streamedCall {
	index := piece.Get("index").Raw
	id := piece.Get("id").String()
	var latest *streamedCall
	for _, call := range slices.Backward(calls) {
		if call.index != index {
			continue
		}
		if id != "" && call.id() == id {
			latest = call
			break
		}
		if latest == nil {
			latest = call
		}
	}
	if latest == nil || latest.endsBefore(piece) {
		return nil
	}
	return latest
}

func (c *streamedCall) id() string { return c.fields.Get("id").String() }

// endsBefore reports whether a fragment under this call's index begins another call.
func (c *streamedCall) endsBefore(piece gjson.Result) bool {
	next := rawjson.MembersOf(rawjson.MembersOf(piece).Get("function", "custom"))
	name := next.Text("name")
	ownName := c.inner.Get("name").Str
	if name == "" || ownName == "" {
		return false
	}
	id := piece.Get("id").String()
	sameID := id == c.id() && id != ""
	if name != ownName {
		return !sameID || c.whole()
	}

	// The name may only be repeated, so the arguments must show where this call ends.
	arguments := next.Get("arguments", "input").String()
	switch {
	case c.innerName == "custom": // free text has no end
		return id != "" && !sameID
	case arguments == "":
		closesIt := sameID && piece.Get(signatureField).Exists()
		return c.whole() && !closesIt || c.arguments.Len() == 0 && id != "" && !sameID
	case c.arguments.Len() == 0 && !c.whole():
		return id != "" && !sameID && c.id() != "" && isJSONObject(arguments)
	}
	return strings.HasPrefix(arguments, "{") && c.whole()
}

// whole reports whether the call's arguments are complete.
func (c *streamedCall) whole() bool {
	return c.inner.Get("arguments").IsObject() || isJSONObject(c.arguments.String())
}

func isJSONObject(text string) bool {
	return strings.HasSuffix(strings.TrimSpace(text), "}") && gjson.Valid(text)
}
