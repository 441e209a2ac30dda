package replay

import (
	"io"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/importers/transcript"
)

// Whatever an export holds, it can be folded and shown.
func FuzzExport(f *testing.F) {
	const head = `{"doomstop_export":1,"policy":"8d6c7e61648c1ec3","kind":`
	f.Add(head + `"policy"}` + "\n" +
		head + `"event","clock":5,"event":{"type":"tool_call","session_id":"s","step":1,"tool":"t","arguments":{}}}` + "\n" +
		head + `"event","as_recorded":true,"commands":[{"action":"stop","scope":"agent","agent_id":"a"}],"event":{"type":"usage","session_id":"s","step":2,"cost_usd":1}}` + "\n" +
		head + `"resume","id":"x","tenant":"default","session_id":"s","grant_usd":1}`)
	f.Fuzz(func(t *testing.T, export string) {
		reader := &transcript.Reader{Stdin: strings.NewReader(export), Problem: func(*transcript.Problem) {}}
		result, err := Fold(t.Context(), Files(reader, "-"), Options{Timelines: KeepAll, Content: true})
		if err != nil {
			return
		}
		defer result.Close()
		page, err := result.Overview("export", 3)
		if err == nil {
			err = result.WriteHTML(io.Discard, page)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
