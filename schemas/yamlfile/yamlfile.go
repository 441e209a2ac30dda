// Package yamlfile reads and writes the configuration files that may hold secrets.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doomstop/doomstop/events"
)

// Read decodes a file of one document into v, and refuses unknown keys. An error gives the
// line and never quotes it.
func Read(path string, v any, options ...yaml.DecodeOption) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	decoder := yaml.NewDecoder(bytes.NewReader(text), append(options, yaml.Strict())...)
	var second any
	if err = decoder.Decode(v); err == nil {
		err = decoder.Decode(&second)
	}
	var mistake yaml.Error
	switch {
	case second != nil:
		return fmt.Errorf("%s: there is a second YAML document, after ---; merge the two", path)
	case errors.As(err, &mistake) && mistake.GetToken() != nil:
		return fmt.Errorf("%s:%d: %s", path, mistake.GetToken().Position.Line, events.Printable(mistake.GetMessage()))
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Write replaces a file only once the new one is whole. The file keeps its comments and its
// permissions, and a link to it stays a link.
func Write(path string, v any, comments yaml.CommentMap) error {
	text, err := yaml.MarshalWithOptions(v, yaml.WithComment(comments), yaml.IndentSequence(true))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		target = path
	} else if err != nil {
		return err
	}
	return renameio.WriteFile(target, text, 0o644)
}

// Name is an identifier as it was typed. A plain string would read the tenant 007 as 7.
type Name string

// UnmarshalYAML takes any scalar.
func (n *Name) UnmarshalYAML(node ast.Node) error {
	switch node.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		*n = Name(node.GetToken().Value)
		return nil
	}
	return yaml.NodeToValue(node, (*string)(n))
}
