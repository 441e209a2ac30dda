package prices

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlclark/regexp2"
)

// A clause is a rule that matches names, which are in lower case. One of its fields is set.
type clause struct {
	Equals     string      `json:"equals,omitempty"`
	StartsWith string      `json:"starts_with,omitempty"`
	EndsWith   string      `json:"ends_with,omitempty"`
	Contains   string      `json:"contains,omitempty"`
	Regex      *expression `json:"regex,omitzero"`
	Or         []*clause   `json:"or,omitempty"`
	And        []*clause   `json:"and,omitempty"`
}

// check also puts the clause in lower case.
func (c *clause) check() error {
	if c == nil {
		return nil
	}
	kinds := 0
	for _, text := range [...]*string{&c.Equals, &c.StartsWith, &c.EndsWith, &c.Contains} {
		*text = strings.ToLower(*text)
		kinds += min(1, len(*text))
	}
	if c.Regex != nil {
		kinds++
	}
	inner := slices.Concat(c.Or, c.And)
	if kinds+min(1, len(c.Or))+min(1, len(c.And)) != 1 || slices.Contains(inner, nil) {
		return errors.New("a match needs one of equals, starts_with, ends_with, contains, regex, or, and")
	}
	for _, each := range inner {
		if err := each.check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *clause) matches(name string) bool { return c.deciding(name) != nil }

// deciding returns the part of the clause by which a name matches, or nil if it does not.
func (c *clause) deciding(name string) *clause {
	var match bool
	switch {
	case c == nil:
	case c.Equals != "":
		match = name == c.Equals
	case c.StartsWith != "":
		match = strings.HasPrefix(name, c.StartsWith)
	case c.EndsWith != "":
		match = strings.HasSuffix(name, c.EndsWith)
	case c.Contains != "":
		match = strings.Contains(name, c.Contains)
	case c.Regex != nil:
		match = c.Regex.index(name) >= 0
	case len(c.And) > 0:
		match = !slices.ContainsFunc(c.And, func(each *clause) bool { return !each.matches(name) })
	default:
		for _, each := range c.Or {
			if part := each.deciding(name); part != nil {
				return part
			}
		}
	}
	if !match {
		return nil
	}
	return c
}

func (c *clause) String() string {
	switch {
	case c.Equals != "":
		return fmt.Sprintf("equals %q", c.Equals)
	case c.StartsWith != "":
		return fmt.Sprintf("starts with %q", c.StartsWith)
	case c.EndsWith != "":
		return fmt.Sprintf("ends with %q", c.EndsWith)
	case c.Contains != "":
		return fmt.Sprintf("contains %q", c.Contains)
	case c.Regex != nil:
		return fmt.Sprintf("matches /%s/", c.Regex.compiled)
	}
	var parts []string
	for _, each := range slices.Concat(c.Or, c.And) {
		parts = append(parts, each.String())
	}
	if len(c.Or) > 0 {
		return "(" + strings.Join(parts, " or ") + ")"
	}
	return strings.Join(parts, " and ")
}

// An expression is a regular expression of genai-prices. Some look ahead, which Go's own cannot.
type expression struct{ compiled *regexp2.Regexp }

func (e *expression) UnmarshalText(text []byte) (err error) {
	e.compiled, err = regexp2.Compile(string(text), regexp2.RE2)
	return err
}

func (e *expression) MarshalText() ([]byte, error) { return []byte(e.compiled.String()), nil }

// index returns where the first match begins, or -1.
func (e *expression) index(text string) int {
	match, _ := e.compiled.FindStringMatch(text) // it fails only at a timeout, and has none
	if match == nil {
		return -1
	}
	return match.Index
}
