package hook

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// FuzzSettings holds Install to only adding bytes to a file that has no hooks of ours.
func FuzzSettings(f *testing.F) {
	for _, text := range []string{"{}", `{"a":1,/* b */}`, "{\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [1]}]}\r\n}"} {
		f.Add(text)
	}
	path := filepath.Join(f.TempDir(), "settings.json")
	f.Fuzz(func(t *testing.T, before string) {
		if strings.Contains(before, "doomstop") {
			return
		}
		rig.Must(t, os.WriteFile(path, []byte(before), 0o600))
		if _, err := Install(codex{}, path, program); err != nil {
			rig.Equal(t, contents(t, path), before)
			return
		}
		if strings.TrimSpace(strings.TrimPrefix(before, byteOrderMark)) != "" && !isSubsequence(before, contents(t, path)) {
			t.Fatalf("installing gave %q", contents(t, path))
		}
		changed, err := Uninstall(codex{}, path, program)
		rig.Must(t, err)
		rig.Equal(t, changed, true)
	})
}

// FuzzRun gives a hook any input and any session file. It must not panic, nor object on its own.
func FuzzRun(f *testing.F) {
	const call = `{"session_id":"s","hook_event_name":"PreToolUse","tool_name":"Bash","tool_use_id":"a","tool_input":{"command":"ls"}}`
	f.Add(call, `{"version":1,"agents":{"":{"current":1}},"calls":[{"id":"a"}],"outbox":{"events":[{"type":"usage","json":{}}]}}`)
	f.Add(call, `{"version":1,"agents":{"":null},"calls":[null]}`)
	f.Add(`{"session_id":"s","hook_event_name":"PostToolUse","tool_use_id":"a","tool_response":{"durationMs":1}}`, `{"calls":[{"id":"a","hooked":true}]}`)
	f.Add(`{"session_id":"s","hook_event_name":"BeforeAgent","prompt":"Go."}`, "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	f.Cleanup(server.Close)
	config := Config{URL: server.URL, Dir: f.TempDir(), Log: hclog.NewNullLogger()}
	f.Fuzz(func(t *testing.T, input, state string) {
		if strings.Contains(input, "_path") { // it would read the files of this machine
			return
		}
		for _, agent := range Agents() {
			dir := newStore(config, agent).dir
			rig.Must(t, os.MkdirAll(dir, 0o700))
			rig.Must(t, os.WriteFile(filepath.Join(dir, events.DeriveID("s")+stateEnding), []byte(state), 0o600))
			var out bytes.Buffer
			err := Run(t.Context(), config, agent, strings.NewReader(input), &out)
			if out.Len() > 0 && !strings.Contains(state, "advice") || err != nil && strings.HasPrefix(err.Error(), "the hook failed") {
				t.Fatal(out.String(), err)
			}
		}
	})
}
