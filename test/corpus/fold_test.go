// Package corpus_test measures detection on real sessions with known outcomes, and on made-up cases.
package corpus_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/test/rig"
)

// session is one session after a replay.
type session struct {
	report.Session
	commands []events.Command
}

// first returns its first command with one of these actions, or the zero command.
func (s *session) first(actions ...events.Action) events.Command {
	for _, c := range s.commands {
		if slices.Contains(actions, c.Action) {
			return c
		}
	}
	return events.Command{}
}

// The two ways to send outputs and text.
func asItCame(*events.Event) {}

func concealed(e *events.Event) { e.Conceal() }

func fold(t *testing.T, policyText string, send func(*events.Event), files ...string) map[string]*session {
	p, err := policy.Parse("policy", policyText)
	rig.Must(t, err)
	history := func(ctx context.Context, fn func(*replay.Entry) error) error {
		reader := &transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}
		return replay.Files(reader, files...)(ctx, func(e *replay.Entry) error {
			send(e.Event)
			return fn(e)
		})
	}
	commands := map[string][]events.Command{}
	result, err := replay.Fold(t.Context(), history, replay.Options{Policy: p, Control: func(c events.Control, _ *replay.Entry) error {
		commands[c.Command.SessionID] = append(commands[c.Command.SessionID], *c.Command)
		return nil
	}})
	rig.Must(t, err)
	defer result.Close()
	sessions := map[string]*session{}
	rig.Must(t, result.Sessions(func(s *report.Session) error {
		sessions[s.ID] = &session{Session: *s, commands: commands[s.ID]}
		return nil
	}))
	return sessions
}

func sameCommands(t *testing.T, whole, concealed map[string]*session) {
	for id, s := range whole {
		if !reflect.DeepEqual(s.commands, concealed[id].commands) {
			t.Errorf("%s gets other commands when its outputs and text are concealed", id)
		}
	}
}
