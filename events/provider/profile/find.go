package profile

import (
	"cmp"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (s *Set) matches(text string, match, unless Pattern) bool {
	return s.anywhere[match].MatchString(text) && (unless == "" || !s.anywhere[unless].MatchString(text))
}

func inAPI(apis []string, api string) bool { return len(apis) == 0 || slices.Contains(apis, api) }

// Host returns the profile of a host. That of an unknown one says nothing.
func (s *Set) Host(name string) Host {
	for _, host := range s.lists.Hosts {
		if strings.HasSuffix("."+strings.ToLower(name), "."+host.Domain) {
			return host
		}
	}
	return Host{}
}

// Models returns every profile that a model's name matches. Do not change the list.
func (s *Set) Models(name string) []*Model {
	found, known := s.modelsByName.Get(name)
	if known {
		return found
	}
	for i := range s.lists.Models {
		if model := &s.lists.Models[i]; s.matches(strings.ToLower(name), model.Match, model.Unless) {
			found = append(found, model)
		}
	}
	s.modelsByName.Add(strings.Clone(name), found)
	return found
}

// SizesOf takes each size from the first of a model's profiles that gives it.
func SizesOf(profiles []*Model) Sizes {
	var sizes Sizes
	for _, model := range profiles {
		sizes.ImageTokens = cmp.Or(sizes.ImageTokens, model.ImageTokens)
		sizes.SmallImageTokens = cmp.Or(sizes.SmallImageTokens, model.SmallImageTokens)
		sizes.OutputTokens = cmp.Or(sizes.OutputTokens, model.OutputTokens)
	}
	return sizes
}

// Tool returns the profile of a tool of some type, as a request declares it, or nil.
func (s *Set) Tool(api, kind string, declared gjson.Result) *Tool {
	for i := range s.lists.Tools {
		tool := &s.lists.Tools[i]
		if inAPI(tool.APIs, api) && s.whole[tool.Type].MatchString(kind) && s.holds(tool.When, declared) {
			return tool
		}
	}
	return nil
}

func (s *Set) holds(conditions map[string]Pattern, object gjson.Result) bool {
	for path, pattern := range conditions {
		if !s.anywhere[pattern].MatchString(object.Get(path).String()) {
			return false
		}
	}
	return true
}

// Content returns the profile of a type of content, or nil.
func (s *Set) Content(kind string) *Content { return s.content[kind] }

// FieldNames yields the fields of a request that may change its price.
func (s *Set) FieldNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range s.lists.Fields {
			if !yield(s.lists.Fields[i].Name) {
				return
			}
		}
	}
}

// Fields yields each profile that a request's fields match, with the value that it matched.
func (s *Set) Fields(api string, field func(name string) gjson.Result) iter.Seq2[*Field, gjson.Result] {
	return func(yield func(*Field, gjson.Result) bool) {
		for i := range s.lists.Fields {
			f := &s.lists.Fields[i]
			value := field(f.Name)
			if f.Path != "" {
				value = value.Get(f.Path)
			}
			applies := inAPI(f.APIs, api) && value.Type != gjson.Null && s.matches(value.Raw, f.Match, f.Unless)
			if applies && !yield(f, value) {
				return
			}
		}
	}
}

// Header returns the profile of a header. That of an unknown one says nothing.
func (s *Set) Header(name string, values []string) Header {
	name = strings.ToLower(name)
	for _, header := range s.lists.Headers {
		if s.whole[header.Match].MatchString(name) && slices.ContainsFunc(values, s.anywhere[header.Value].MatchString) {
			return header
		}
	}
	return Header{}
}

// Complaint returns the profile by which an upstream's error has some meaning, or nil.
func (s *Set) Complaint(meaning Meaning, text string) *Complaint {
	text = strings.ToLower(text)
	for i := range s.lists.Complaints {
		if c := &s.lists.Complaints[i]; c.Means == meaning && s.matches(text, c.Match, c.Unless) {
			return c
		}
	}
	return nil
}

// Program returns the profile of the program that sent a request, or nil.
func (s *Set) Program(header http.Header) *Program {
	for i := range s.lists.Programs {
		program := &s.lists.Programs[i]
		for name, pattern := range program.Headers {
			if s.anywhere[pattern].MatchString(header.Get(name)) {
				return program
			}
		}
	}
	return nil
}

// NamingHeaders lists the headers in which programs name a session, and a sub-agent in it.
func (s *Set) NamingHeaders() (session, agent []string) {
	for i := range s.lists.Programs {
		session = append(session, s.lists.Programs[i].SessionHeaders...)
		agent = append(agent, s.lists.Programs[i].AgentHeaders...)
	}
	return session, agent
}

// Regexp returns one of the profiles' patterns, compiled.
func (s *Set) Regexp(pattern Pattern) *regexp.Regexp { return s.anywhere[pattern] }
