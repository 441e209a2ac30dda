package replay

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// A pattern holds at most this much of a value, and a call is told by this many of its values.
	patternBytes  = 500
	patternValues = 12
	// shortestStem is how much values must have in common for that to say something about them.
	shortestStem = 3
)

// A stem is an argument's value or, if it is open, the start of one.
type stem struct {
	text string
	open bool
}

// stems tell some calls from others, by the paths that a policy gives their arguments.
type stems map[string]stem

// stemsOf leaves out what changes from call to call for no reason. The arguments are canonical JSON.
func stemsOf(arguments jsontext.Value) stems {
	found := stems{}
	switch {
	case string(arguments) == "{}":
		found["."] = stem{text: "{}"}
	case len(arguments) > 0:
		found.read(jsontext.NewDecoder(strings.NewReader(string(arguments)), verbatim()), nil)
	}
	return found
}

// read takes in the next value. Of a list it keeps the longest item, since any one matches.
func (s stems) read(d *jsontext.Decoder, path []string) {
	token, err := d.ReadToken()
	kind := token.Kind()
	if err != nil || kind == 'n' {
		return
	}
	if kind != '{' && kind != '[' {
		s.add(path, token.String())
		return
	}
	for next := d.PeekKind(); next != '}' && next != ']' && next != 0; next = d.PeekKind() {
		if kind == '[' {
			s.read(d, path)
		} else if name, err := d.ReadToken(); err == nil {
			s.read(d, append(slices.Clip(path), name.String()))
		}
	}
	_, _ = d.ReadToken() // the end, which has been peeked at
}

func (s stems) add(path []string, value string) {
	unusable := func(name string) bool {
		return name == "" || len(name) > longestField || strings.ContainsAny(name, ".|*") || incidentalName.MatchString(name)
	}
	if slices.ContainsFunc(path, unusable) || !utf8.ValidString(value) {
		return
	}
	key := "."
	if len(path) > 0 {
		key = strings.Join(path, ".")
	}
	old, known := s[key]
	if known && len(old.text) >= len(value) || !known && len(s) == patternValues {
		return
	}
	if len(value) <= patternBytes {
		s[key] = stem{text: value}
		return
	}
	s[key] = stem{text: cutCredential(strings.ToValidUTF8(value[:patternBytes], "")), open: true}
}

// shared returns what the calls of both have in common: equal values, and the whole words that
// unequal ones begin with.
func (s stems) shared(other stems) stems {
	both := stems{}
	for path, a := range s {
		b, known := other[path]
		if known && a == b {
			both[path] = a
			continue
		}
		n := 0
		for n < len(a.text) && n < len(b.text) && a.text[n] == b.text[n] {
			n++
		}
		start := cutCredential(a.text[:strings.LastIndexAny(a.text[:n], " /=:-_")+1])
		if len(start) >= shortestStem {
			both[path] = stem{text: start, open: true}
		}
	}
	return both
}

// A credential's stand-in differs from session to session, so a pattern takes anything in its place.
var (
	redacted    = regexp.MustCompile(`\[redacted-[0-9a-f]+\]`)
	cutRedacted = regexp.MustCompile(`\[redacted-[0-9a-f]*$`)
)

func cutCredential(start string) string { return cutRedacted.ReplaceAllString(start, "") }

// match returns the stems as the "arguments" of a policy's case, or nil if they would pick every call.
func (s stems) match() map[string]any {
	match := map[string]any{}
	for _, path := range slices.Sorted(maps.Keys(s)) {
		literals := redacted.Split(s[path].text, -1)
		if s[path].open {
			literals = append(literals, "")
		}
		all := strings.Join(literals, "")
		switch {
		case all == "" && len(literals) > 1:
		case strings.ContainsAny(all, "*?"): // a glob cannot say those
			for i := range literals {
				literals[i] = regexp.QuoteMeta(literals[i])
			}
			match[path] = map[string]any{"regex": "(?s)^" + strings.Join(literals, ".*") + "$"}
		default:
			match[path] = strings.Join(literals, "*")
		}
	}
	if len(match) == 0 {
		return nil
	}
	return match
}

// key is equal for equal stems.
func (s stems) key() string {
	var key strings.Builder
	for _, path := range slices.Sorted(maps.Keys(s)) {
		key.WriteString(path + "\xff" + s[path].text + "\xff")
	}
	return key.String()
}
