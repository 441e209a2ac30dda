package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// try runs a hook that may fail. It returns what the agent is told, and what its user is.
func (c *chat) try(event, fields string) (answer, warning string) {
	var out strings.Builder
	if err := Run(c.t.Context(), c.config, c.agent, strings.NewReader(c.input(event, fields)), &out); err != nil {
		warning = err.Error()
	}
	return out.String(), warning + gjson.Get(out.String(), "systemMessage").Str
}

// obstruct puts a folder where one of the session's files belongs, which fails for root too.
func (c *chat) obstruct(ending string) (mend func()) {
	path := c.file(ending)
	aside := filepath.Join(c.t.TempDir(), "aside")
	_ = os.Rename(path, aside) // it may not be there
	rig.Must(c.t, os.MkdirAll(filepath.Join(path, "full"), 0o700))
	return func() {
		rig.Must(c.t, os.RemoveAll(path))
		_ = os.Rename(aside, path)
	}
}

func (c *chat) file(ending string) string {
	return filepath.Join(newStore(c.config, c.agent).dir, events.DeriveID(c.id)+ending)
}

// work is a turn of healthy steps. It returns the warnings that its hooks gave.
func (c *chat) work(first, steps int) (warnings string) {
	hook := func(event, fields string) {
		answer, warning := c.try(event, fields)
		rig.Equal(c.t, answer, "")
		warnings += warning
	}
	hook("UserPromptSubmit", fmt.Sprintf(`"prompt":"Task %d."`, first))
	c.write(claudePrompt(first))
	for n := first; n < first+steps; n++ {
		id := fmt.Sprint("c", n)
		distinct := strings.NewReplacer(`"make"`, fmt.Sprintf(`"make %d"`, n), "true", "false", "A secret error.", fmt.Sprint("Made part ", n))
		c.write(distinct.Replace(claudeReply(n, id)))
		hook("PreToolUse", distinct.Replace(makeCall(id)))
		hook("PostToolUse", distinct.Replace(makeCall(id)+`,"tool_response":"A secret error."`))
		c.write(distinct.Replace(claudeFailure(id)))
		hook("PostToolBatch", "")
	}
	return warnings
}

func TestFilesThatFailCountNothingTwiceAndStopNothing(t *testing.T) {
	w := newWorld(t, "max_steps: 12")
	for _, ending := range []string{".draft", stateEnding, unsentEnding} {
		for _, before := range []int{0, 3} {
			t.Run(fmt.Sprint(ending, " after ", before), func(t *testing.T) {
				c := w.chat(t, claudeCode{})
				if before > 0 {
					rig.Equal(t, c.work(0, before), "")
				}
				mend := c.obstruct(ending)
				rig.Contains(t, c.work(10, 9), "not guarded", "DOOMSTOP_HOOK_DIR")
				c.work(20, 9)
				mend()
				rig.Equal(t, c.work(30, 1), "")
				rig.Equal(t, c.cost(), (events.Money(before+19) * 3 * events.Dollar / 1000).String())
			})
		}
	}
}

func TestADiskThatFillsWhileEventsAreSent(t *testing.T) {
	c := newWorld(t, "max_steps: 5").chat(t, claudeCode{})
	for n := range 2 * batchSize {
		c.write(claudeReply(n, ""))
	}
	var mend func()
	c.meanwhile(func() { mend = c.obstruct(".draft") })
	answer, warning := c.try("PreToolUse", makeCall("a"))
	rig.Contains(t, answer, "max_steps")
	rig.Contains(t, warning, "not saved")
	mend()
	c.hook("SessionEnd", "")
	rig.Equal(t, strings.Count(c.story(), "usage"), 2*batchSize)
}

func TestAStopStandsWithoutFiles(t *testing.T) {
	c := newWorld(t, "max_cost_usd: 0.005").chat(t, claudeCode{})
	c.write(claudeReply(1, "") + claudeReply(2, ""))
	c.hook("PreToolUse", makeCall("a"))
	c.obstruct(".draft")
	answer, warning := c.try("PreToolUse", makeCall("b"))
	rig.Contains(t, answer, `"deny"`, "max_cost")
	rig.Contains(t, warning, "not guarded")
}

func TestAForkThatBeganOnAFullDiskIsNotChargedItsHistory(t *testing.T) {
	c := newWorld(t, "{}").chat(t, claudeCode{})
	mend := c.obstruct(".draft")
	c.try("SessionStart", `"source":"fork"`)
	c.write(strings.Replace(claudeReply(1, ""), "NOW", "2026-01-02T03:04:05Z", 1) + claudeReply(2, ""))
	mend()
	c.hook("Stop", "")
	rig.Equal(t, c.cost(), "0.003")
}

func TestADamagedFileIsToldOfAndChargesNothingAgain(t *testing.T) {
	c := newWorld(t, "{}").chat(t, claudeCode{})
	c.write(strings.Replace(claudeReply(1, ""), "NOW", "", 1))
	c.work(2, 2)
	rig.Must(t, os.Truncate(c.file(stateEnding), 100))
	rig.Contains(t, c.work(10, 2), "damaged")
	rig.Equal(t, c.cost(), "0.015")
}

func TestALogThatCannotBeReadIsToldOf(t *testing.T) {
	c := newWorld(t, "{}").chat(t, claudeCode{})
	rig.Must(t, os.Symlink(c.log, c.log))
	_, warning := c.try("PreToolUse", makeCall("a"))
	rig.Contains(t, warning, "log cannot be read")
	rig.Equal(t, c.story(), "tool_call 1")
}

func TestCredentialsReachNeitherDoomstopNorTheFiles(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1B2", 9)
	withToken := strings.NewReplacer(`"make"`, `"login `+token+`"`)
	w := newWorld(t, "{}")
	c := w.chat(t, claudeCode{})
	c.hook("PreToolUse", withToken.Replace(makeCall("sent")))
	w.fail(503)
	c.write(withToken.Replace(claudeReply(1, "logged")))
	c.hook("PreToolUse", withToken.Replace(makeCall("kept")))
	for _, text := range []string{strings.Join(w.sent, ""), contents(t, c.file(stateEnding))} {
		rig.Contains(t, text, "login ", `"via":"hook"`)
		if strings.Contains(text, token) {
			t.Error("a token is in", text)
		}
	}
}
