package replay

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
)

// The fixture is an export of version 2, and the commands that its processor published.
func TestAVersion2ExportReplaysAsItWas(t *testing.T) {
	var lines []string
	reader := &transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}
	result, err := Fold(t.Context(), Files(reader, "testdata/v2/export.jsonl.gz"), Options{Control: func(control events.Control, _ *Entry) error {
		if c := control.Command; c != nil && c.SessionID != "" {
			lines = append(lines, fmt.Sprintln(c.ID, c.SessionID, c.Action, c.Reason))
		}
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer result.Close()
	want, err := os.ReadFile("testdata/v2/commands.txt")
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(slices.Sorted(slices.Values(lines)), ""); got != string(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
