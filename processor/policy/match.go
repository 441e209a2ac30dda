package policy

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// anywhere is the name that stands for every argument, at any depth.
	anywhere = "*"
	// whole is the name of arguments that are one text, and no object. Having none counts as the text {}.
	whole = "."
	none  = "{}"
)

// A Match picks calls by their arguments. All its conditions must hold.
type Match []condition

// A condition holds if some value at its path fits some pattern.
type condition struct {
	path     []string
	patterns []*regexp.Regexp
}

// Matches reports whether it picks a call with these arguments, which are valid JSON.
func (m Match) Matches(arguments jsontext.Value) bool {
	for _, c := range m {
		if c.path == nil && string(arguments) == none && c.fits(none) {
			continue
		}
		d := jsontext.NewDecoder(bytes.NewBuffer(arguments), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		if holds, _ := c.search(d, c.path); !holds {
			return false
		}
	}
	return true
}

// search reads the next value, until it finds in it what the condition asks for. A list stands for
// each of its items.
func (c *condition) search(d *jsontext.Decoder, path []string) (found bool, err error) {
	atAnyDepth := len(path) == 1 && path[0] == anywhere
	token, err := d.ReadToken()
	if err != nil {
		return false, err
	}
	kind := token.Kind()
	if kind != '{' && kind != '[' {
		return (len(path) == 0 || atAnyDepth) && c.fits(token.String()), nil
	}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		rest, wanted := path, true
		if kind == '{' {
			name, err := d.ReadToken()
			if err != nil {
				return false, err
			}
			wanted = atAnyDepth || len(path) > 0 && isOneOf(name.String(), path[0])
			if wanted && !atAnyDepth {
				rest = path[1:]
			}
		}
		if wanted {
			found, err = c.search(d, rest)
		} else {
			err = d.SkipValue()
		}
		if found || err != nil {
			return found, err
		}
	}
	_, err = d.ReadToken()
	return false, err
}

// isOneOf reports whether a name is among those that a part of a path lists, as in command|cmd.
func isOneOf(name, names string) bool {
	for listed := range strings.SplitSeq(names, "|") {
		if listed == name {
			return true
		}
	}
	return false
}

func (c *condition) fits(text string) bool {
	return slices.ContainsFunc(c.patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

func readMatch(n node) Match {
	var m Match
	for name, patterns := range n.entries() {
		c := condition{path: strings.Split(name, ".")}
		if slices.Contains(c.path[:len(c.path)-1], anywhere) {
			patterns.fail("* stands for all that lies below, so it must come last")
		}
		if name == whole {
			c.path = nil
		}
		for _, pattern := range patterns.items() {
			c.patterns = append(c.patterns, readPattern(pattern))
		}
		if len(c.patterns) == 0 {
			patterns.fail(`needs a glob, such as "git *", a {regex: …}, or a list of them`)
		}
		m = append(m, c)
	}
	if len(m) == 0 {
		n.fail(`must name an argument and its value, such as {command: "git *"}`)
	}
	return m
}

func readPattern(n node) *regexp.Regexp {
	if _, isMap := n.value.(map[string]any); !isMap {
		return wholeGlob(n.name())
	}
	n.only("regex")
	pattern, err := regexp.Compile(n.child("regex").name())
	if err != nil {
		n.child("regex").fail("%q", err)
	}
	return pattern
}

// wholeGlob matches all of a text. In it, * stands for any characters and ? for one.
func wholeGlob(glob string) *regexp.Regexp {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(strings.ToValidUTF8(glob, "?")))
	return regexp.MustCompile("(?s)^" + pattern + "$")
}
