package replay

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestAnExportReplaysToTheSameCommands(t *testing.T) {
	strict, err := policy.Parse("policy", "mode: strict # \"é\"")
	if err != nil {
		t.Fatal(err)
	}
	ctx, policies := t.Context(), []*policy.Policy{policy.Default(), strict}
	seeded.Check(t, func(t *rapid.T) {
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		var entries []Entry
		arguments := rapid.SampledFrom([]string{`{"a":1,"a":2}`, "\"\xff\\ud83d\"", "{\n\"n\": 9007199254740993.0}", `"{\"q\":\"\u0041\"}"`}).Draw(t, "arguments")
		for step := range rapid.IntRange(1, 20).Draw(t, "entries") {
			e := Entry{Policy: rapid.SampledFrom(policies).Draw(t, "policy"), Clock: int64(1000 + step)}
			if lot := rapid.IntRange(0, 9).Draw(t, "kind"); lot > 7 {
				e.Order, e.Resume = &session.Order{ID: fmt.Sprint(step), Tenant: events.Default, SessionID: "s", Why: "why", Grant: 5}, lot == 8
			} else {
				e.Data = fmt.Appendf(nil, `{"type":"tool_call","session_id":"s","step":%d,"tool":"t","arguments":%s}`, step, arguments)
				e.Event, err = events.Decode(e.Data)
				check(err)
			}
			entries = append(entries, e)
		}
		recorded := func(_ context.Context, fn func(*Entry) error) error {
			for _, e := range entries {
				check(fn(&e))
			}
			return nil
		}
		commands := func(history History) (all []string) {
			result, err := Fold(ctx, history, Options{Control: func(c events.Control, _ *Entry) error {
				all = append(all, fmt.Sprint(c.ID(), c.Command.Fingerprint, c.Command.Policy, c.Command.Why))
				return nil
			}})
			check(err)
			result.Close()
			return all
		}
		var file bytes.Buffer
		_, err := Export(ctx, recorded, Filter{}, &file, hclog.NewNullLogger())
		check(err)
		got := commands(Files(&transcript.Reader{Stdin: &file, Problem: func(p *transcript.Problem) { check(p) }}, "-"))
		if want := commands(recorded); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
