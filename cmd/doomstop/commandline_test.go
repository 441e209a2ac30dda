package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/doomstop/doomstop/clients/gateway"
	"github.com/doomstop/doomstop/sinks/receivers"
	"github.com/doomstop/doomstop/test/rig"
)

func parses(t *testing.T, args ...string) {
	t.Helper()
	exited := false
	if _, err := newParser(new(cli), kong.Exit(func(int) { exited = true }), kong.Writers(t.Output(), t.Output())).Parse(shieldNegatives(args)); err != nil && !exited {
		t.Errorf("doomstop %s: %v", strings.Join(args, " "), err)
	}
}

func splitWords(line string) (args []string) {
	for _, word := range regexp.MustCompile(`"[^"]*"|[^\s,]\S*`).FindAllString(line, -1) {
		args = append(args, strings.Trim(word, `",`))
	}
	return args
}

// parsesLines parses every line that calls doomstop, and returns how many there are.
func parsesLines(t *testing.T, text string) int {
	t.Helper()
	calls := regexp.MustCompile(`(?m)(?:^[# ]*|\$\(|go run \./cmd/)doomstop ([^>|)#&\n]*)`).FindAllStringSubmatch(text, -1)
	for _, call := range calls {
		parses(t, splitWords(call[1])...)
	}
	return len(calls)
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, command := range newParser(new(cli)).Model.Leaves(true) {
		if parsesLines(t, command.Detail) == 0 {
			t.Errorf("%s has no example", command.Path())
		}
	}
}

func TestTheManualsCommandsAndFilesParse(t *testing.T) {
	if n := parsesLines(t, strings.Join(rig.Examples(t, "sh"), "")); n < 20 {
		t.Errorf("found only %d commands", n)
	}
	for _, text := range rig.Examples(t, "yaml") {
		switch name, _, _ := strings.Cut(text, "\n"); name {
		case "# litellm.yaml, in front of the gateway", "# litellm.yaml, behind the gateway": // test/agents runs them
		case "# policy.yaml", "# policy.yaml, for LiteLLM's aliases": // the schemas' tests have them
		case "# gateway.yaml":
			_, err := gateway.AddKey(rig.File(t, "gateway.yaml", text), gateway.Key{KeyID: "k"})
			rig.Must(t, err)
		case "# receivers.yaml":
			_, err := receivers.Load(rig.File(t, "receivers.yaml", text))
			rig.Must(t, err)
		case "# In the collector's configuration": // another program's
		default:
			t.Errorf("nothing checks the example %q", name)
		}
	}
}

func TestDeployedCommandLinesParse(t *testing.T) {
	variables := map[string]bool{"DOOMSTOP_SASL_PASSWORD": true, "DOOMSTOP_WEBHOOK_SECRET": true}
	for _, command := range newParser(new(cli)).Model.Leaves(true) {
		for _, group := range command.AllFlags(true) {
			for _, flag := range group {
				variables[strings.Join(flag.Envs, "")] = true
			}
		}
	}
	files, _ := filepath.Glob("../../deploy/[kp][uo]*/*.yaml")
	found := 0
	for _, file := range append(files, "../../deploy/compose.yaml", "../../deploy/Dockerfile") {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		if strings.Contains(string(text), "ENV DOOMSTOP_DATA_DIR=/data") {
			t.Setenv("DOOMSTOP_DATA_DIR", "/data")
		}
		parsesLines(t, string(text))
		for _, m := range regexp.MustCompile(`(?m)^ *(?:args:|command:|CMD) \[(.*)\]$`).FindAllSubmatch(text, -1) {
			parses(t, splitWords(string(m[1]))...)
			found++
		}
		for _, name := range regexp.MustCompile(`DOOMSTOP_\w+`).FindAll(text, -1) {
			if !variables[string(name)] {
				t.Errorf("%s: no flag has the variable %s", file, name)
			}
		}
	}
	if found != 5 {
		t.Errorf("found %d command lines", found)
	}
}
