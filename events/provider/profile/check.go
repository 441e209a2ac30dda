package profile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
)

// With returns the built-in profiles, with some others before them.
func With(own Lists) (*Set, error) {
	builtIn := builtInLists()
	s := &Set{
		lists: Lists{
			Hosts:      slices.Concat(own.Hosts, builtIn.Hosts),
			Models:     slices.Concat(own.Models, builtIn.Models),
			Tools:      slices.Concat(own.Tools, builtIn.Tools),
			Content:    slices.Concat(own.Content, builtIn.Content),
			Fields:     slices.Concat(own.Fields, builtIn.Fields),
			Headers:    slices.Concat(own.Headers, builtIn.Headers),
			Complaints: slices.Concat(own.Complaints, builtIn.Complaints),
			Programs:   slices.Concat(own.Programs, builtIn.Programs),
		},
		content:  map[string]*Content{},
		anywhere: map[Pattern]*regexp.Regexp{},
		whole:    map[Pattern]*regexp.Regexp{},
	}
	s.modelsByName, _ = lru.New[string, []*Model](1024) // fails only for a size below 1
	return s, errors.Join(
		addEach("hosts", s.lists.Hosts, s.addHost),
		addEach("models", s.lists.Models, s.addModel),
		addEach("tools", s.lists.Tools, s.addTool),
		addEach("content", s.lists.Content, s.addContent),
		addEach("fields", s.lists.Fields, s.addField),
		addEach("headers", s.lists.Headers, s.addHeader),
		addEach("complaints", s.lists.Complaints, s.addComplaint),
		addEach("programs", s.lists.Programs, s.addProgram),
	)
}

func addEach[Entry any](list string, entries []Entry, add func(*Entry) error) error {
	for i := range entries {
		if err := add(&entries[i]); err != nil {
			return fmt.Errorf("profiles.%s[%d]: %w", list, i, err)
		}
	}
	return nil
}

func (s *Set) compile(patterns ...Pattern) error {
	for _, pattern := range patterns {
		compiled, err := regexp.Compile(string(pattern))
		if err != nil {
			return err
		}
		s.anywhere[pattern] = compiled
		if s.whole[pattern], err = regexp.Compile("^(?:" + string(pattern) + ")$"); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) compileValues(patterns map[string]Pattern) error {
	for _, pattern := range patterns {
		if err := s.compile(pattern); err != nil {
			return err
		}
	}
	return nil
}

func oneOf[Word ~string](key string, word Word, choices ...Word) error {
	if !slices.Contains(choices, word) {
		return fmt.Errorf("%s is %q and must be one of %q", key, word, choices)
	}
	return nil
}

// mostCount is far above any model's context window, and keeps sums of counts from overflowing.
const mostCount = 100_000_000

func checkCounts(counts ...int64) error {
	if slices.Min(counts) < 0 || slices.Max(counts) > mostCount {
		return fmt.Errorf("a count must be from 0 to %d", mostCount)
	}
	return nil
}

func (s *Set) addHost(h *Host) error {
	if h.Domain == "" {
		return errors.New("needs a domain")
	}
	return errors.Join(oneOf("cap_field", h.CapField, "", "max_tokens", "max_completion_tokens"), checkCounts(h.TokensPerSecond))
}

func (s *Set) addModel(m *Model) error {
	return errors.Join(s.compile(m.Match, m.Unless), checkCounts(m.ImageTokens, m.SmallImageTokens, m.OutputTokens))
}

func (s *Set) addTool(t *Tool) error {
	err := errors.Join(s.compile(t.Type), s.compileValues(t.When), checkCounts(t.PromptTokens, t.Uses, t.ResultTokens))
	if err != nil || t.Unmeterable {
		return err
	}
	return oneOf("run_by", t.RunBy, Agent, Provider, Nobody)
}

func (s *Set) addContent(c *Content) error {
	for _, kind := range c.Types {
		if s.content[kind] == nil {
			s.content[kind] = c
		}
	}
	return errors.Join(oneOf("weighs", c.Weighs, ByBytes, ByParts, AsImage, AsFile, AsWindow, AsReference), checkCounts(c.Tokens))
}

func (s *Set) addField(f *Field) error {
	if f.Name == "" {
		return errors.New("needs a name")
	}
	return s.compile(f.Match, f.Unless)
}

func (s *Set) addHeader(h *Header) error { return s.compile(h.Match, h.Value) }

func (s *Set) addComplaint(c *Complaint) error {
	return errors.Join(s.compile(c.Match, c.Unless), oneOf("means", c.Means, OutOfCredit, UnsupportedField, CapTooLarge))
}

func (s *Set) addProgram(p *Program) error {
	if p.RefusalStatus != 0 && (p.RefusalStatus < 400 || p.RefusalStatus > 599) {
		return errors.New("refusal_status must be from 400 to 599")
	}
	if p.StopStatus != 0 && (p.StopStatus < 400 || p.StopStatus > 599) {
		return errors.New("stop_status must be from 400 to 599")
	}
	return errors.Join(s.compileValues(p.Headers), s.compile(p.RetriesText))
}
