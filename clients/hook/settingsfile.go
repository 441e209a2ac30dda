package hook

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	emptySettings = "{\n}\n"
	byteOrderMark = "\ufeff"
)

// settingsFile is a user's JSON, comments and all. Edits only insert bytes or take them out
// again, in the file's own style.
type settingsFile struct {
	whole  hujson.Value
	root   *hujson.Object
	prefix string

	newline, indent string
}

func parseSettings(data []byte) (*settingsFile, error) {
	f := &settingsFile{newline: "\n", indent: "  "}
	data, marked := bytes.CutPrefix(data, []byte(byteOrderMark))
	if marked {
		f.prefix = byteOrderMark
	}
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte(emptySettings)
	}
	var err error
	f.whole, err = hujson.Parse(data)
	if err != nil {
		return nil, err
	}
	f.root, _ = f.whole.Value.(*hujson.Object)
	if f.root == nil {
		return nil, errors.New("it holds another kind of value")
	}
	if bytes.Contains(data, []byte("\r\n")) {
		f.newline = "\r\n"
	}
	if len(f.root.Members) > 0 {
		space := string(f.root.Members[0].Name.BeforeExtra)
		if i := strings.LastIndexByte(space, '\n'); i >= 0 && strings.TrimSpace(space[i:]) == "" {
			f.indent = space[i+1:]
		}
	}
	return f, nil
}

func (f *settingsFile) bytes() []byte { return append([]byte(f.prefix), f.whole.Pack()...) }

// line begins a new line, at a depth of nesting.
func (f *settingsFile) line(depth int) hujson.Extra {
	return hujson.Extra(f.newline + strings.Repeat(f.indent, depth))
}

// wasMadeHere tells, by the space before its closing bracket, a container that was added for the
// hooks from one that the user had and left empty, as in "hooks": {}.
func wasMadeHere(closing hujson.Extra) bool {
	return bytes.Contains(closing, []byte("\n")) && len(bytes.TrimSpace(closing)) == 0
}

// member returns nil unless value is an object with that member. Of two, the last counts.
func member(value hujson.ValueTrimmed, name string) hujson.ValueTrimmed {
	object, _ := value.(*hujson.Object)
	if object == nil {
		return nil
	}
	for _, m := range slices.Backward(object.Members) {
		if m.Name.Value.(hujson.Literal).String() == name {
			return m.Value.Value
		}
	}
	return nil
}

// object returns a member that is an object, which it adds if it is missing.
func (f *settingsFile) object(parent *hujson.Object, name string, depth int) (*hujson.Object, error) {
	object, ok := f.ensure(parent, name, depth, &hujson.Object{AfterExtra: f.line(depth)}).(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("%q must be an object", name)
	}
	return object, nil
}

// list returns a member that is an array, which it adds if it is missing.
func (f *settingsFile) list(parent *hujson.Object, name string, depth int) (*hujson.Array, error) {
	array, ok := f.ensure(parent, name, depth, &hujson.Array{AfterExtra: f.line(depth)}).(*hujson.Array)
	if !ok {
		return nil, fmt.Errorf("%q must be a list", name)
	}
	return array, nil
}

func (f *settingsFile) ensure(parent *hujson.Object, name string, depth int, empty hujson.ValueTrimmed) hujson.ValueTrimmed {
	if existing := member(parent, name); existing != nil {
		return existing
	}
	added := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: f.line(depth), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: empty},
	}
	if n := len(parent.Members); n > 0 {
		endAs(&added.Value, parent.Members[n-1].Value)
	}
	parent.Members = append(parent.Members, added)
	return empty
}

func (f *settingsFile) appendTo(array *hujson.Array, text string, depth int) error {
	added, err := hujson.Parse([]byte(text))
	if err != nil {
		return err
	}
	added.BeforeExtra = f.line(depth)
	added.AfterExtra = nil
	if n := len(array.Elements); n > 0 {
		endAs(&added, array.Elements[n-1])
	}
	array.Elements = append(array.Elements, added)
	return nil
}

func removeMembers(object *hujson.Object, unwanted func(hujson.ObjectMember) bool) {
	if len(object.Members) == 0 {
		return
	}
	last := object.Members[len(object.Members)-1].Value
	object.Members = slices.DeleteFunc(object.Members, unwanted)
	if n := len(object.Members); n > 0 {
		endAs(&object.Members[n-1].Value, last)
	}
}

func removeElements(array *hujson.Array, unwanted func(hujson.Value) bool) {
	if len(array.Elements) == 0 {
		return
	}
	last := array.Elements[len(array.Elements)-1]
	array.Elements = slices.DeleteFunc(array.Elements, unwanted)
	if n := len(array.Elements); n > 0 {
		endAs(&array.Elements[n-1], last)
	}
}

// endAs gives a container's new last value a trailing comma only if the old one had one. To
// hujson, that is whether its AfterExtra is not nil.
func endAs(value *hujson.Value, oldLast hujson.Value) {
	if oldLast.AfterExtra == nil {
		value.AfterExtra = nil
	} else if value.AfterExtra == nil {
		value.AfterExtra = hujson.Extra{}
	}
}
