package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

const program = "/opt/my tools/doomstop"

func contents(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(data)
}

// drawSettings writes a settings file in some person's style.
func drawSettings(rt *rapid.T) string {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, label) }
	space := func() string { return pick("space", "", " ", "\n\t", " /* why */ ", " // note\n    ") }
	theirs := `{"matcher":"Bash","hooks":[{"type":"command","command":"lint \u00e9"}]}`
	members := rapid.SliceOfN(rapid.SampledFrom([]string{`"a":1.50`, `"é":"<\/x>"`, `"b":{"hooks":[]}`}), 0, 3).Draw(rt, "members")
	if hooks := pick("hooks", "", `{}`, `{"SessionEnd":[]}`, `{"SessionStart":[`+theirs+`]}`, `{"Other":[], "SessionEnd":[`+theirs+",\n],\n}"); hooks != "" {
		members = append([]string{`"hooks":` + space() + hooks}, members...)
	}
	text := "{"
	for i, m := range members {
		text += space() + m + space()
		if i < len(members)-1 || rapid.Bool().Draw(rt, "trailing comma") {
			text += ","
		}
	}
	text = pick("start", "", "\ufeff", "// mine\n") + text + space() + "}" + pick("end", "", "\n")
	return strings.ReplaceAll(text, "\n", pick("line end", "\n", "\r\n"))
}

func isSubsequence(short, long string) bool {
	for i := 0; i < len(long) && short != ""; i++ {
		if long[i] == short[0] {
			short = short[1:]
		}
	}
	return short == ""
}

func TestInstallOnlyAddsAndUninstallUndoesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "settings.json")
	seeded.Check(t, func(rt *rapid.T) {
		agent := rapid.SampledFrom(Agents()).Draw(rt, "agent")
		before := drawSettings(rt)
		rig.Must(t, os.WriteFile(path, []byte(before), 0o600))
		for _, wantChange := range []bool{true, false} {
			if changed, err := Install(agent, path, program); err != nil || changed != wantChange {
				rt.Fatal(changed, err)
			}
		}

		installed := contents(t, path)
		standard, err := hujson.Standardize([]byte(strings.TrimPrefix(installed, "\ufeff")))
		if err != nil || !isSubsequence(before, installed) || gjson.Valid(before) && !gjson.Valid(installed) {
			rt.Fatal(err, installed)
		}
		for event := range agent.settings().stages {
			last := gjson.GetBytes(standard, "hooks."+event+".@reverse.0.hooks.0.command").Str
			if last != "'/opt/my tools/doomstop' hook "+agent.Name() {
				rt.Fatal(event, installed)
			}
		}

		if _, err := Uninstall(agent, path, "doomstop"); err != nil || contents(t, path) != before {
			rt.Fatalf("%v: got %q", err, contents(t, path))
		}
	})
}

func TestInstallMakesTheFileAndUninstallRemovesIt(t *testing.T) {
	path := ProjectFile(gemini{}, t.TempDir())
	_, err := Install(gemini{}, path, "/old/doomstop")
	rig.Must(t, err)
	_, err = Install(gemini{}, path, "doomstop")
	rig.Must(t, err)
	rig.Equal(t, gjson.Get(contents(t, path), "hooks.BeforeTool|@ugly").Raw,
		`[{"hooks":[{"type":"command","command":"doomstop hook gemini","timeout":10000}]}]`)

	for _, wantChange := range []bool{true, false} {
		changed, err := Uninstall(gemini{}, path, "doomstop")
		rig.Must(t, err)
		rig.Equal(t, changed, wantChange)
	}
	_, err = os.Stat(path)
	rig.Fails(t, err, os.ErrNotExist)
}

func TestInstallKeepsALinkAndAMode(t *testing.T) {
	target := rig.File(t, "dotfile.json", "{}")
	rig.Must(t, os.Chmod(target, 0o640))
	link := filepath.Join(t.TempDir(), "settings.json")
	rig.Must(t, os.Symlink(target, link))
	_, err := Install(claudeCode{}, link, program)
	rig.Must(t, err)

	rig.Contains(t, contents(t, target), "hook claude-code")
	info, err := os.Stat(target)
	rig.Must(t, err)
	rig.Equal(t, info.Mode().Perm(), 0o640)
}

func TestAFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	for _, text := range []string{`{"a":`, `[1]`, `model = "x"`, `{"hooks":[]}`, `{"hooks":{"Stop":{}}}`, "\xff\xfe{\x00}\x00"} {
		path := rig.File(t, "settings.json", text)
		_, err := Install(claudeCode{}, path, program)
		if err == nil || !strings.Contains(err.Error(), path+" was left as it is") {
			t.Errorf("%q: %v", text, err)
		}
		_, _ = Uninstall(claudeCode{}, path, program)
		rig.Equal(t, contents(t, path), text)
	}
}
