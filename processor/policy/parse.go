package policy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doomstop/doomstop/events"
)

// MaxBytes is the size limit of a policy file.
const MaxBytes = 256 << 10

// Default is the policy of an empty file.
func Default() *Policy {
	p, err := Parse("", "")
	if err != nil {
		panic(err)
	}
	return p
}

// Load reads and parses a policy file.
func Load(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return Parse(path, string(text))
}

// Parse reads a policy in YAML or JSON. Its error has a line for each mistake, starting name:line.
func Parse(name, text string) (*Policy, error) { return BuiltIn().Parse(name, text) }

// Parse reads a policy on this basis.
func (b Basis) Parse(name, text string) (*Policy, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s: the policy is over the limit of 256 KiB", name)
	}
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("%s: the policy is not UTF-8; save it as UTF-8", name)
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	doc := &document{name: name}
	tree, err := doc.read(text)
	if err != nil {
		return nil, err
	}

	defaults := node{doc: &document{name: "the recorded defaults"}}
	defaults.value, err = defaults.doc.read(b.Defaults)
	if err != nil {
		return nil, err
	}

	p := &Policy{Text: text, Basis: b, tenants: map[string]*Settings{}, chosen: map[string]bool{}}
	root := node{doc: doc, value: tree}
	p.base = readSettings(defaults, root, b)
	if err := errors.Join(slices.Concat(defaults.doc.errors, doc.errors)...); err != nil {
		return nil, err // or every tenant would repeat it
	}
	shared := maps.Clone(root.mapping())
	delete(shared, "tenants")
	for key, value := range shared {
		p.chosen[key] = value != nil
	}
	for tenant, own := range root.child("tenants").entries() {
		if own.child("tenants").value != nil {
			own.child("tenants").fail("a tenant cannot have tenants")
		}
		if fleetWide := own.child("alerts").child("tool_failing"); fleetWide.value != nil {
			fleetWide.fail("this alert is fleet-wide; set it outside tenants")
		}
		own.value = merge(shared, own.mapping())
		p.tenants[tenant] = readSettings(defaults, own, b)
	}
	if err := errors.Join(doc.errors...); err != nil {
		return nil, err
	}
	canonical, err := json.Marshal(unquoteNumbers(root.mapping()), json.Deterministic(true))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p.Digest = events.DeriveID(string(canonical))[:16]
	return p, nil
}

// unquoteNumbers makes 0.50 the same as 0.5, except among names.
func unquoteNumbers(value any) any {
	switch v := value.(type) {
	case string:
		if n, err := strconv.ParseFloat(v, 64); err == nil && n >= 0 && n < 1e6 { // a float holds these to the nano-dollar
			return n
		}
	case []any:
		v = slices.Clone(v)
		for i := range v {
			v[i] = unquoteNumbers(v[i])
		}
		return v
	case map[string]any:
		v = maps.Clone(v)
		for key := range v {
			if key != "key_id" && key != "loop_key" {
				v[key] = unquoteNumbers(v[key])
			}
		}
		return v
	}
	return value
}

// merge lays own over shared: maps merge, and anything else replaces.
func merge(shared, own any) any {
	under, ok1 := shared.(map[string]any)
	over, ok2 := own.(map[string]any)
	if own == nil {
		return shared
	} else if !ok1 || !ok2 {
		return own
	}
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		merged[key] = merge(under[key], value)
	}
	return merged
}

// document is a file being read, and the mistakes found in it.
type document struct {
	name   string
	body   ast.Node
	errors []error
	tools  *toolTable // of the defaults, once they have been read
}

func (d *document) read(text string) (tree any, err error) {
	tokens, depth := lexer.Tokenize(text), 0
	for _, t := range tokens {
		switch t.Type {
		case token.IntegerType, token.OctetIntegerType, token.HexIntegerType, token.BinaryIntegerType, token.FloatType:
			t.Type = token.StringType // as typed: the tenant 007 is not 7, and 010 steps are not 8
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if depth > events.MaxDepth { // the parser's time grows with its square
			return nil, fmt.Errorf("%s:%d: the policy is nested more than %d levels deep", d.name, t.Position.Line, events.MaxDepth)
		}
	}
	file, err := parser.Parse(tokens, 0)
	if err == nil {
		for _, doc := range file.Docs {
			if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
				continue
			}
			if d.body != nil {
				return nil, fmt.Errorf("%s:%d: a second YAML document starts here; a policy is one document", d.name, doc.Body.GetToken().Position.Line)
			}
			d.body = doc.Body
		}
		if d.body != nil {
			err = yaml.NodeToValue(d.body, &tree)
		}
	}
	var syntax yaml.Error
	if errors.As(err, &syntax) && syntax.GetToken() != nil {
		return nil, fmt.Errorf("%s:%d: invalid YAML: %s", d.name, syntax.GetToken().Position.Line, events.Printable(syntax.GetMessage()))
	} else if err != nil {
		return nil, fmt.Errorf("%s: invalid YAML: %w", d.name, err)
	}
	return tree, nil
}

// line finds the line of a path, or of as much of it as the file spells out.
func (d *document) line(path []string) int {
	line, at := 1, d.body
	for _, key := range path {
		if anchor, ok := at.(*ast.AnchorNode); ok {
			at = anchor.Value
		}
		parent := at
		at = nil
		switch parent := parent.(type) {
		case *ast.MappingNode:
			for _, pair := range parent.Values {
				if token := pair.Key.GetToken(); token.Value == key {
					line, at = token.Position.Line, pair.Value
				}
			}
		case *ast.SequenceNode:
			for i, item := range parent.Values {
				if fmt.Sprint(i) == key {
					line, at = item.GetToken().Position.Line, item
				}
			}
		}
	}
	return line
}
