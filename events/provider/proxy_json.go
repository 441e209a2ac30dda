package provider

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// These edit JSON text and keep every byte that they are not asked to change. They fail only
// for a path that does not fit the text, and then leave it as it is.

func withRaw(object, path, raw string) string {
	edited, err := sjson.SetRaw(object, path, raw)
	if err != nil {
		return object
	}
	return edited
}

func withString(object, path, text string) string { return withRaw(object, path, jsonString(text)) }

func withoutField(object, path string) string {
	edited, err := sjson.Delete(object, path)
	if err != nil {
		return object
	}
	return edited
}

func jsonList(values []string) string { return "[" + strings.Join(values, ",") + "]" }

// A fieldSet is an object that is edited many times, each in a time that does not grow with it.
// It holds at most maxMembers fields.
type fieldSet map[string]string

func fieldSetOf(object gjson.Result) fieldSet {
	fields := fieldSet{}
	if object.IsObject() {
		for name, value := range object.ForEach {
			fields.set(name.Str, value.Raw)
		}
	}
	return fields
}

func (f fieldSet) set(name, raw string) {
	if _, known := f[name]; known || len(f) < maxMembers {
		f[name] = raw
	}
}

func (f fieldSet) get(name string) gjson.Result { return gjson.Parse(f[name]) }

func (f fieldSet) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		pairs = append(pairs, jsonString(name)+":"+f[name])
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

// pieced is an object whose text fields may go on in later fragments.
type pieced struct {
	first string
	index string
	id    string
	texts map[string]*strings.Builder // by path
}

// extend adds a fragment's text at each of the paths.
func (p *pieced) extend(fragment gjson.Result, paths ...string) {
	for _, path := range paths {
		if piece := fragment.Get(path); piece.Type == gjson.String {
			p.texts = addText(p.texts, path, piece.Str)
		}
	}
}

func (p *pieced) String() string {
	object := p.first
	for path, text := range p.texts {
		object = withString(object, path, text.String())
	}
	return object
}

func addText(texts map[string]*strings.Builder, name, piece string) map[string]*strings.Builder {
	if texts == nil {
		texts = map[string]*strings.Builder{}
	}
	if texts[name] == nil {
		texts[name] = &strings.Builder{}
	}
	texts[name].WriteString(piece)
	return texts
}
