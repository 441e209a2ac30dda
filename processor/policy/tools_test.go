package policy

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/fold/rules"
)

func TestACaseMatchesOnArguments(t *testing.T) {
	const arguments = `{"command":["bash","git status"],"options":{"depth":2,"url":"https://a.example/x"},"quiet":true}`
	for match, want := range map[string]bool{
		`{command: "git *"}`:                        true,
		`{command: git}`:                            false,
		`{command: [ls, {regex: "stat"}]}`:          true,
		`{command: "git *", quiet: false}`:          false,
		`{options.depth: 2, quiet: true}`:           true,
		`{options: "*"}`:                            false,
		`{depth: 2}`:                                false,
		`{"*": "https://a.example/*"}`:              true,
		`{"options.*": 2}`:                          true,
		`{"*": url}`:                                false,
		`{missing: ""}`:                             false,
		`{command.deeper: "*", options.depth: "*"}`: false,
	} {
		p, err := Parse("policy", "tools: {t: {when: [{arguments: "+match+", loop_key: false}]}}")
		if err != nil {
			t.Fatal(err)
		}
		if got := p.For("").Tool("t").With([]byte(arguments)).Exempt; got != want {
			t.Errorf("%s matches: %t", match, got)
		}
	}
}

func TestAMistakeInACaseIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{role: poll}`:                    "must name an argument",
		`{arguments: {a: {regex: "("}}}`:  "missing closing )",
		`{arguments: {a: []}}`:            "needs a glob",
		`{arguments: {"*.a": b}}`:         "must come last",
		`{arguments: {a: b}, role: idle}`: "is not one of",
	} {
		if _, err := Parse("policy", "tools: {t: {when: ["+text+"]}}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestRoles(t *testing.T) {
	p, err := Parse("policy", "tools: {Bash: {loop_key: [command]}, TaskOutput: {role: none}, job: {role: poll}}")
	if err != nil {
		t.Fatal(err)
	}
	for call, want := range map[string]rules.Role{
		`Bash {"command":"sleep 3; curl localhost"}`:         rules.Wait,
		`shell {"command":["bash","-lc","x || sleep 0.5"]}`:  rules.Wait,
		`exec {"code":"import time\ntime.sleep(2)"}`:         rules.Wait,
		`Bash {"command":"sleep 0 && curl localhost"}`:       rules.NoRole,
		`Bash {"command":"grep -r sleep 3rdparty"}`:          rules.NoRole,
		`Write {"content":"sleep 3"}`:                        rules.NoRole,
		`add_to_waitlist {}`:                                 rules.NoRole,
		`compress {}`:                                        rules.NoRole,
		`computer {"action":"key","text":"Tab"}`:             rules.Poll,
		`computer {"action":{"type":"keypress"}}`:            rules.Poll,
		`computer {"action":"left_click"}`:                   rules.Browse,
		`keyboard {"keys":["Tab"]}`:                          rules.Poll,
		`execute_bash {"command":"","is_input":"true"}`:      rules.Poll,
		`write_stdin {"session_id":1}`:                       rules.Poll,
		`write_stdin {"session_id":1,"chars":"import os\n"}`: rules.NoRole,
		`bash "sleep 3; curl localhost"`:                     rules.Wait,
		`shell {"command":["sleep","3"]}`:                    rules.Wait,
		`run_command {"CommandLine":"timeout /t 3"}`:         rules.Wait,
		`python {"code":"await asyncio.sleep(3)"}`:           rules.Wait,
		`waitForTask {}`:                                     rules.Wait,
		`bash {"command":"xdotool key Tab"}`:                 rules.Poll,
		`read_bash {}`:                                       rules.Poll,
		`computer {"type":"click"}`:                          rules.Browse,
		`TaskOutput {}`:                                      rules.NoRole,
		`job {}`:                                             rules.Poll,
	} {
		tool, arguments, _ := strings.Cut(call, " ")
		if got := p.For("").Role(tool, []byte(arguments)); got != want {
			t.Errorf("%s has the role %s, want %s", call, got, want)
		}
	}
}
