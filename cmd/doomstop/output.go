package main

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type formatFlag struct {
	Format string `default:"text" enum:"text,json" help:"text, or json for one object a line."`
}

func (f formatFlag) json() bool { return f.Format == "json" }

// printJSON writes a line of JSON in which every character that could steer a terminal is escaped.
func printJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(data) {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, line.String())
	return err
}

// kinded is a line of JSON that says what it is.
type kinded[T any] struct {
	Kind  string `json:"kind"`
	Value T      `json:",embed"` //nolint:staticcheck // it knows only the option's former name
}
