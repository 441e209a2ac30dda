package provider

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

// A promptHabits says what one program writes under the user's name. These are kept apart from
// the gateway's profiles because logs and hooks need them too, and a hook must start quickly.
type promptHabits struct {
	Name string `json:"name"`
	// How the texts begin. Summaries take the place of
	// earlier messages. Notices ask for nothing. Retries send the model back to the same work.
	// Agents are its own wake-ups, and messages from other agents.
	Summaries []string `json:"summaries"`
	Notices   []string `json:"notices"`
	Retries   []string `json:"retries"`
	Agents    []string `json:"agents"`
	// WakeUpTools take a "prompt", which the program later sends under the user's name.
	WakeUpTools []string `json:"wake_up_tools"`
}

//go:embed history_habits.json
var promptsJSON []byte

var knownHabits = sync.OnceValue(func() []promptHabits {
	var list []promptHabits
	if err := json.Unmarshal(promptsJSON, &list, json.RejectUnknownMembers(true)); err != nil {
		panic(err) // the file is part of the program
	}
	return list
})

// A habit picks one of a program's lists.
type habit func(*promptHabits) []string

func summaryOpenings(p *promptHabits) []string { return p.Summaries }
func noticeOpenings(p *promptHabits) []string  { return p.Notices }
func retryOpenings(p *promptHabits) []string   { return p.Retries }
func agentOpenings(p *promptHabits) []string   { return p.Agents }
func wakeUpTools(p *promptHabits) []string     { return p.WakeUpTools }

// any reports whether an element of any program's list passes a test.
func (h habit) any(test func(string) bool) bool {
	programs := knownHabits()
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
