package gemini

import (
	"fmt"
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// Google reads each name in two spellings, as maxOutputTokens and as max_output_tokens.

// camelCase returns a name in the first.
func camelCase(name string) string {
	if !strings.Contains(name, "_") {
		return name
	}
	words := strings.Split(name, "_")
	for i := 1; i < len(words); i++ {
		if words[i] != "" {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
	}
	return strings.Join(words, "")
}

// A found is a field, under the name that the caller gave it or else the usual one.
type found struct {
	name  string
	value gjson.Result
	// err is set if servers could disagree on it: it is there twice, or in a third spelling.
	err error
}

func find(fields iter.Seq2[string, gjson.Result], name string) found {
	f := found{name: name}
	for written, value := range fields {
		if !strings.EqualFold(strings.ReplaceAll(written, "_", ""), name) {
			continue
		}
		isSnakeCase := written == strings.ToLower(written) && strings.Count(written, "_") == countCapitals(name)
		spelledRight := written == name || isSnakeCase && camelCase(written) == name
		if f.value.Exists() || !spelledRight {
			f.err = fmt.Errorf("%s must appear once, and be spelled so", name)
			return f
		}
		f.name = written
		f.value = value
	}
	return f
}

func countCapitals(name string) int {
	count := 0
	for _, letter := range name {
		if 'A' <= letter && letter <= 'Z' {
			count++
		}
	}
	return count
}

func fieldsOf(object gjson.Result) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		if object.IsObject() {
			object.ForEach(func(name, value gjson.Result) bool { return yield(name.Str, value) })
		}
	}
}
