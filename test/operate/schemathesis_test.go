package operate_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// Schemathesis makes valid and invalid requests from openapi.yaml, and holds each answer to it.
func TestSchemathesisFindsNoFaultInTheAPI(t *testing.T) {
	t.Parallel()
	schemathesis := programs.Schemathesis(t)
	r := rig.New(t)
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	token := strings.TrimSpace(r.Run("token", "--tokens", tokens, "--operator", "--name", "schemathesis"))
	url := r.Processor(t.TempDir(), "--tokens", tokens).URL()
	r.Publish(`{"type":"usage","tenant":"acme","session_id":"run-42","step":1,"cost_usd":1}`)
	r.Settle()
	root := rig.Root(t)
	result := schemathesis.Run("--config-file", filepath.Join(root, "test", "operate", "testdata", "schemathesis.toml"),
		"run", filepath.Join(root, "schemas", "openapi.yaml"), "--url", url, "--header", "Authorization: Bearer "+token)
	t.Log(result.Stdout)
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "Tested: ") {
		t.Errorf("it exits with %d:\n%s", result.ExitCode, result.Stderr)
	}
}
