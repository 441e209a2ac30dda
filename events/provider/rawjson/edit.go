package rawjson

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// These edit JSON text and keep every byte that they are not asked to change. They fail only
// for a path that does not fit the text, and then leave it as it is.

func With(object, path, raw string) string {
	edited, err := sjson.SetRaw(object, path, raw)
	if err != nil {
		return object
	}
	return edited
}

func WithString(object, path, text string) string { return With(object, path, String(text)) }

func Without(object, path string) string {
	edited, err := sjson.Delete(object, path)
	if err != nil {
		return object
	}
	return edited
}

func List(values []string) string { return "[" + strings.Join(values, ",") + "]" }

// Fields is an object that is edited many times, each in a time that does not grow with it.
// It holds at most MaxMembers fields.
type Fields map[string]string

func FieldsOf(object gjson.Result) Fields {
	fields := Fields{}
	if object.IsObject() {
		for name, value := range object.ForEach {
			fields.Set(name.Str, value.Raw)
		}
	}
	return fields
}

func (f Fields) Set(name, raw string) {
	if _, known := f[name]; known || len(f) < MaxMembers {
		f[name] = raw
	}
}

func (f Fields) Get(name string) gjson.Result { return gjson.Parse(f[name]) }

func (f Fields) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		pairs = append(pairs, String(name)+":"+f[name])
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

// Pieced is an object whose text fields may go on in later fragments.
type Pieced struct {
	First string
	Index string
	ID    string
	texts map[string]*strings.Builder // by path
}

// Extend adds a fragment's text at each of the paths.
func (p *Pieced) Extend(fragment gjson.Result, paths ...string) {
	for _, path := range paths {
		if piece := fragment.Get(path); piece.Type == gjson.String {
			p.texts = AddText(p.texts, path, piece.Str)
		}
	}
}

// Text is where the text at a path is added up, or nil if there has been none.
func (p *Pieced) Text(path string) *strings.Builder { return p.texts[path] }

func (p *Pieced) String() string {
	object := p.First
	for path, text := range p.texts {
		object = WithString(object, path, text.String())
	}
	return object
}

func AddText(texts map[string]*strings.Builder, name, piece string) map[string]*strings.Builder {
	if texts == nil {
		texts = map[string]*strings.Builder{}
	}
	if texts[name] == nil {
		texts[name] = &strings.Builder{}
	}
	texts[name].WriteString(piece)
	return texts
}

// Lenient accepts what models and SDKs really write: repeated keys and cut-off emoji.
func Lenient() json.Options { return lenient }

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func Valid(text string) bool { return jsontext.Value(text).IsValid(Lenient()) }

// Object is an object to encode. A jsontext.Value in it is written as it is.
type Object map[string]any

func (o Object) String() string {
	encoded, _ := json.Marshal(map[string]any(o), Lenient(), json.Deterministic(true)) // its values are all valid
	return string(encoded)
}

func String(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return string(quoted)
}
