package policy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// LoopKey says which part of a tool's arguments makes two calls the same.
type LoopKey struct {
	Fields      []string
	Ignore      []string
	Normalize   []string // trim, lowercase, collapse_whitespace; applied in order
	StripPrefix []string
}

// Identity reduces canonical arguments to the canonical identity of the call. Arguments
// that have none of the Fields are used whole, so that unlike calls never look alike.
func (k *LoopKey) Identity(arguments jsontext.Value) jsontext.Value {
	var object map[string]jsontext.Value
	if json.Unmarshal(arguments, &object, jsontext.AllowDuplicateNames(true)) != nil || object == nil {
		return k.normalized(arguments)
	}
	chosen := slices.ContainsFunc(k.Fields, func(field string) bool { return present(object[field]) })
	for name, value := range object {
		if slices.Contains(k.Ignore, name) || chosen && (!slices.Contains(k.Fields, name) || !present(value)) {
			delete(object, name)
		}
	}
	return k.normalized(encode(object, arguments))
}

var withoutDescription = LoopKey{Ignore: []string{"description"}}

// WithoutRemark drops the description that coding agents put beside a shell command. It is for the
// person who watches, and the model words it anew each time.
func WithoutRemark(arguments jsontext.Value) jsontext.Value {
	if bytes.Contains(arguments, []byte(`,"description":"`)) && bytes.Contains(arguments, []byte(`"command":`)) {
		return withoutDescription.Identity(arguments)
	}
	return arguments
}

func present(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

func encode(object map[string]jsontext.Value, otherwise jsontext.Value) jsontext.Value {
	text, err := json.Marshal(object, jsontext.AllowDuplicateNames(true))
	if err != nil {
		return otherwise
	}
	return events.Canonical(nil, text)
}

// normalized rewrites every string value of canonical JSON, at any depth, and no key.
func (k *LoopKey) normalized(value jsontext.Value) jsontext.Value {
	if len(k.Normalize)+len(k.StripPrefix) == 0 {
		return value
	}
	var out jsontext.Value
	for i := 0; i < len(value); i++ {
		if value[i] != '"' {
			out = append(out, value[i])
			continue
		}
		start := i
		for i++; value[i] != '"'; i++ {
			if value[i] == '\\' {
				i++
			}
		}
		if i+1 < len(value) && value[i+1] == ':' {
			out = append(out, value[start:i+1]...)
			continue
		}
		text, _ := jsontext.AppendUnquote(nil, value[start:i+1]) // canonical JSON is valid
		out, _ = jsontext.AppendQuote(out, k.normalize(string(text)))
	}
	return out
}

func (k *LoopKey) normalize(text string) string {
	for _, step := range k.Normalize {
		switch step {
		case "trim":
			text = strings.TrimSpace(text)
		case "lowercase":
			text = strings.ToLower(text)
		case "collapse_whitespace":
			text = strings.Join(strings.Fields(text), " ")
		}
	}
	for _, prefix := range k.StripPrefix {
		if slices.Contains(k.Normalize, "lowercase") {
			prefix = strings.ToLower(prefix)
		}
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			return rest
		}
	}
	return text
}

func readLoopKey(n node) *LoopKey {
	var k LoopKey
	switch n.value.(type) {
	case map[string]any:
		n.only("fields", "ignore", "normalize", "strip_prefix")
		k = LoopKey{Fields: n.child("fields").names(), Ignore: n.child("ignore").names(), StripPrefix: n.child("strip_prefix").names()}
		for _, item := range n.child("normalize").items() {
			var step string
			oneOf(item, &step, "trim", "lowercase", "collapse_whitespace")
			k.Normalize = append(k.Normalize, step)
		}
	case bool:
	default:
		k.Fields = n.names()
	}
	if len(k.Fields)+len(k.Ignore)+len(k.Normalize)+len(k.StripPrefix) == 0 {
		n.fail("says nothing; give a list of fields, a map of fields, ignore, normalize or strip_prefix, or false")
	}
	return &k
}
