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
	result := schemathesis.Run("run", filepath.Join(rig.Root(t), "schemas", "openapi.yaml"),
		"--url", url, "--header", "Authorization: Bearer "+token,
		"--exclude-path", "/v1/commands", // a stream that never ends
		"--exclude-checks", "positive_data_acceptance", // a schema cannot say what a cursor, a time or a zone is
		"--max-examples", "15", "--generation-deterministic", "--suppress-health-check", "all", "--request-timeout", "60")
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "Tested: ") {
		t.Errorf("%s\n%s", result.Stdout, result.Stderr)
	}
}
