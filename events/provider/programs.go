package provider

import (
	_ "embed"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

// A Program is what is known of the habits of one agent program.
type Program struct {
	Name string `json:"name"`
	// It is recognised by any of Headers, or by a word in its User-Agent or Originator.
	Headers   []string `json:"headers"`
	UserAgent string   `json:"user_agent"`

	// How the texts begin that it writes under the user's name. Summaries take the place of
	// earlier messages. Notices ask for nothing. Retries send the model back to the same work.
	// Agents are its own wake-ups, and messages from other agents.
	Summaries []string `json:"summaries"`
	Notices   []string `json:"notices"`
	Retries   []string `json:"retries"`
	Agents    []string `json:"agents"`
	// WakeUpTools take a "prompt", which the program later sends under the user's name.
	WakeUpTools []string `json:"wake_up_tools"`
}

type programList struct {
	// SessionHeaders and AgentHeaders name a session and a sub-agent. The first one present wins.
	SessionHeaders []string  `json:"session_headers"`
	AgentHeaders   []string  `json:"agent_headers"`
	Programs       []Program `json:"programs"`
}

//go:embed programs.json
var programsJSON []byte

var knownPrograms = sync.OnceValue(func() programList {
	var list programList
	if err := json.Unmarshal(programsJSON, &list, json.RejectUnknownMembers(true)); err != nil {
		panic(err) // the file is part of the program
	}
	return list
})

// ProgramOf names the program that sent a request, or returns "".
func ProgramOf(header http.Header) string {
	agent := strings.ToLower(header.Get("User-Agent") + " " + header.Get("Originator"))
	for _, p := range knownPrograms().Programs {
		if FirstHeader(header, p.Headers...) != "" || p.UserAgent != "" && strings.Contains(agent, p.UserAgent) {
			return p.Name
		}
	}
	return ""
}

// NamedInHeaders returns the session and the sub-agent that a request's headers name, or "".
func NamedInHeaders(header http.Header) (session, agent string) {
	list := knownPrograms()
	return FirstHeader(header, list.SessionHeaders...), FirstHeader(header, list.AgentHeaders...)
}

// FirstHeader returns the value of the first of the names that has one.
func FirstHeader(header http.Header, names ...string) string {
	for _, name := range names {
		if value := header.Get(name); value != "" {
			return value
		}
	}
	return ""
}

// A habit picks one of a program's lists.
type habit func(*Program) []string

func summaryOpenings(p *Program) []string { return p.Summaries }
func noticeOpenings(p *Program) []string  { return p.Notices }
func retryOpenings(p *Program) []string   { return p.Retries }
func agentOpenings(p *Program) []string   { return p.Agents }
func wakeUpTools(p *Program) []string     { return p.WakeUpTools }

// any reports whether an element of any program's list passes a test.
func (h habit) any(test func(string) bool) bool {
	programs := knownPrograms().Programs
	for i := range programs {
		if slices.ContainsFunc(h(&programs[i]), test) {
			return true
		}
	}
	return false
}

func (h habit) opens(text string) bool {
	return h.any(func(opening string) bool { return strings.HasPrefix(text, opening) })
}
