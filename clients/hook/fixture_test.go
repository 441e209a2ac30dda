package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/rig"
)

// The fixture is a session in an outage: nothing has been sent, its second failing call is under
// way, and its log has been read to the end. FOLDER stands for the log's folder.
func TestVersion1FilesCarryOn(t *testing.T) {
	c := newWorld(t, "{}").chat(t, claudeCode{})
	c.id = "kept"
	stored := newStore(c.config, c.agent).dir
	rig.Must(t, os.CopyFS(stored, os.DirFS("testdata/v1")))
	c.log = filepath.Join(stored, "log.jsonl")
	states, err := filepath.Glob(stored + "/*" + stateEnding)
	rig.Must(t, err)
	state, err := os.ReadFile(states[0])
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(states[0], []byte(strings.ReplaceAll(string(state), "FOLDER", stored)), 0o600))

	c.hook("PostToolUseFailure", makeCall("c2")+`,"error":"A secret error."`)
	c.write(claudeFailure("c2"))
	c.hook("PostToolBatch", "")
	c.write(claudeReply(3, "c3"))
	rig.Contains(t, c.hook("PreToolUse", makeCall("c3")), `"deny"`)
	c.hook("SessionEnd", "")
	rig.Equal(t, strings.Count(c.story(), "tool_call"), 3)
	rig.Equal(t, c.cost(), "0.009")
}
