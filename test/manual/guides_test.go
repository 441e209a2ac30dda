package manual_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// reader stands in for the person: it leaves each server running in another terminal, waits until it is
// ready, and presses Ctrl-C before starting dev again. It runs go in the clone, and all else beside it.
const reader = `set -euo pipefail
go() { (cd "$CLONE" && command go "$@"); }
doomstop() {
	case "$1" in dev | run | gateway) ;; *) command doomstop "$@"; return ;; esac
	if [ "$1" = dev ] && [ -n "${server:-}" ]; then kill "$server"; wait "$server"; fi
	"$(type -P doomstop)" "$@" >&2 &
	server=$!
	port=8787
	case "$*" in gateway* | *--upstream*) port=8788 ;; esac
	until curl -fs "http://127.0.0.1:$port/readyz" >/dev/null; do kill -0 "$server"; sleep 0.1; done
}
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
`

var namedFile = regexp.MustCompile(`^# (\w+\.yaml)\n`)

// scriptOf returns a guide's commands in order, and saves each file that it shows where it shows it.
func scriptOf(t *testing.T, page string) string {
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", page))
	rig.Must(t, err)
	script := reader
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		if file := namedFile.FindStringSubmatch(block[2]); file != nil {
			script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", file[1], block[2])
		} else if block[1] == "sh" {
			script += block[2]
		}
	}
	return script
}

// isolate runs the test again where no other network or process exists, so that the guides' own
// addresses reach only what the test has started. It reports whether this is that second run.
func isolate(t *testing.T) (inside bool) {
	const marker = "DOOMSTOP_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		rig.Must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
		return true
	}
	again := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		os.Args[0], "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	again.Env = append(os.Environ(), marker+"=1")
	if output, err := again.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

var claudeCodesDefault = map[string]model.Price{"claude-opus-5": {Input: 5000, Output: 25000, CacheRead: 500}}

func greeting(*model.Request) model.Reply { return model.Reply{Text: "Hello."} }

func TestTheGuidesRunAsTheyAreWritten(t *testing.T) {
	rig.Need(t, "unshare", "ip", "curl", "node")
	for page, guide := range map[string]struct {
		script model.Script
		prints []string
	}{
		"start.md":       {model.Failing, []string{"doomstop stopped this run", "$5.00 (its own)", "repeat_failing"}},
		"attach.md":      {greeting, []string{"settings.json", "Hello."}},
		"budgets.md":     {greeting, []string{"Hello.", "eng-* (shared)", "Europe/Berlin", "trial-bob"}},
		"tuning.md":      {greeting, []string{"doomstop verdict apply", "delete_files"}},
		"operations.md":  {greeting, []string{"dsr_", "got its block"}},
		"investigate.md": {greeting, []string{"stuck-on-invoice", "stop repeat_failing", "0 differences", "it edits the wrong files"}},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			shell := programs.ClaudeCode(t, programs.Endpoint{URL: "http://127.0.0.1:8788"})
			binary := rig.Binary(t)
			if !isolate(t) {
				return
			}
			bin := filepath.Dir(shell.WriteHome("go/bin/.keep", ""))
			rig.Must(t, os.Symlink(shell.Args[0], filepath.Join(bin, "claude")))
			if page != "start.md" { // which installs it
				rig.Must(t, os.Symlink(binary, filepath.Join(bin, "doomstop")))
			}
			if page == "operations.md" {
				broker, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:9092"})
				rig.Must(t, err)
				defer broker.Close()
			}
			for _, folder := range []string{"cmd", "deploy"} {
				rig.Must(t, os.Symlink(filepath.Join(rig.Root(t), folder), filepath.Join(shell.Work, folder)))
			}
			for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
				value, err := exec.Command("go", "env", name).Output()
				rig.Must(t, err)
				shell.Set(name + "=" + strings.TrimSpace(string(value)))
			}
			shell.Set("CLONE="+rig.Root(t), "PATH="+bin+":"+os.Getenv("PATH"))

			// The provider is the one thing that is not as written.
			provider := model.Start(t, model.Options{Script: guide.script, Prices: claudeCodesDefault})
			scripted := strings.NewReplacer("--upstream anthropic", "--upstream "+provider.URL, "https://api.anthropic.com", provider.URL)
			result := shell.Command("bash", "-c", scripted.Replace(scriptOf(t, page))+"kill $(jobs -p); wait")
			for _, phrase := range guide.prints {
				if result.ExitCode != 0 || !strings.Contains(result.Stdout+result.Stderr, phrase) {
					t.Fatalf("it exits with %d, and should print %q:\n%s\n%s", result.ExitCode, phrase, result.Stdout, result.Stderr)
				}
			}
			t.Log(result.Stdout)
		})
	}
}

// The clients' own suites run the guide's examples. Installing needs the registries, and starts nothing.
func TestTheClientsInstallAsTheirGuideSays(t *testing.T) {
	rig.Need(t, "python3", "npm")
	t.Parallel()
	const before = `tar -C "$CLONE" -c --exclude node_modules --exclude build clients/python clients/typescript | tar -x
python3 -m venv .venv && . .venv/bin/activate
`
	const after = `python -c "import doomstop" && tar -tf doomstop-*.tgz package/dist/ai.js`
	shell := exec.CommandContext(t.Context(), "bash", "-c", before+scriptOf(t, "clients.md")+after)
	shell.Dir = t.TempDir()
	shell.Env = append(os.Environ(), "CLONE="+rig.Root(t))
	if output, err := shell.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
