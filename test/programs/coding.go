package programs

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Each coding agent here may run shell commands without asking, and has its telemetry and updates off.

// ClaudeCode returns Claude Code, on claude-sonnet-4-5. It prints one JSON object.
func ClaudeCode(t testing.TB, to Endpoint) *Program {
	t.Helper()
	binary := installed(t, "@anthropic-ai/claude-code-"+platform()+"/claude")
	p := newProgram(t, binary, "--model", "claude-sonnet-4-5", "--allowedTools", "Bash,Agent", "--output-format", "json", "-p")
	return p.Set(
		"ANTHROPIC_BASE_URL="+to.URL,
		"ANTHROPIC_API_KEY="+to.key(),
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_AUTOUPDATER=1",
		"DISABLE_TELEMETRY=1")
}

const codexConfig = `model = "gpt-5.4"
model_provider = "test"
check_for_update_on_startup = false

[model_providers.test]
name = "test"
base_url = "%s/v1"
env_key = "TEST_API_KEY"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false
`

// Codex returns Codex, on gpt-5.4. It prints JSON Lines.
func Codex(t testing.TB, to Endpoint) *Program {
	t.Helper()
	p := newProgram(t, installed(t, ".bin/codex"), "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "--json")
	p.WriteHome(".codex/config.toml", fmt.Sprintf(codexConfig, to.URL))
	return p.Set("TEST_API_KEY=" + to.key())
}

// Gemini CLI's own loop detector is off, so that a test sees what doomstop does.
const geminiSettings = `{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "general": {"enableAutoUpdate": false},
  "model": {"disableLoopDetection": true}
}
`

// GeminiCLI returns Gemini CLI, on gemini-3.1-pro-preview. It prints one JSON object.
func GeminiCLI(t testing.TB, to Endpoint) *Program {
	t.Helper()
	p := newProgram(t, installed(t, ".bin/gemini"), "-m", "gemini-3.1-pro-preview", "--yolo", "-o", "json", "-p")
	p.WriteHome(".gemini/settings.json", geminiSettings)
	return p.Set(
		"GOOGLE_GEMINI_BASE_URL="+to.URL,
		"GEMINI_API_KEY="+to.key(),
		"GEMINI_CLI_TRUST_WORKSPACE=true",
		"GEMINI_CLI_NO_RELAUNCH=true")
}

const opencodeConfig = `{
  "model": "test/gpt-4.1",
  "permission": "allow",
  "share": "disabled",
  "provider": {
    "test": {
      "npm": "@ai-sdk/openai-compatible",
      "options": {"baseURL": "%s/v1", "apiKey": %q},
      "models": {"gpt-4.1": {}}
    }
  }
}
`

// Opencode returns opencode, on gpt-4.1 through Chat Completions.
func Opencode(t testing.TB, to Endpoint) *Program {
	t.Helper()
	p := newProgram(t, installed(t, "opencode-"+platform()+"/bin/opencode"), "run")
	for _, feature := range []string{"AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"} {
		p.Set("OPENCODE_DISABLE_" + feature + "=1")
	}
	config := p.WriteHome("opencode.json", fmt.Sprintf(opencodeConfig, to.URL, to.key()))
	return p.Set("OPENCODE_CONFIG="+config, "npm_config_offline=true")
}

func installed(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(NodeModules(t, pins(t)), path)
}

// platform is this machine as npm packages name it.
func platform() string {
	return runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
}
