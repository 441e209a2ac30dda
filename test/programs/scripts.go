package programs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/doomstop/doomstop/test/rig"
)

// Python returns a Python script as a Program. It can import the frameworks and this checkout's
// client. OPENAI_BASE_URL and OPENAI_API_KEY name the endpoint.
func Python(t testing.TB, script string, to Endpoint) *Program {
	t.Helper()
	python := PythonPath(t)
	script, err := filepath.Abs(script)
	rig.Must(t, err)
	// OpenAI Agents sends traces to OpenAI by default. A script that wants its spans sets this to 0,
	// and replaces the default processor.
	return newProgram(t, python, script).Set(to.openAI()...).Set(
		"PYTHONPATH="+filepath.Join(rig.Root(t), "clients", "python", "src"),
		"OPENAI_AGENTS_DISABLE_TRACING=1",
		"LANGSMITH_TRACING=false")
}

// Crew returns a Python script that can import smolagents and CrewAI, as a Program.
// OPENAI_BASE_URL and OPENAI_API_KEY name the endpoint.
func Crew(t testing.TB, script string, to Endpoint) *Program {
	t.Helper()
	python := pythonWith(t, "requirements-crews.txt")
	p := newProgram(t, python).Set(to.openAI()...).Set(
		"HF_HUB_OFFLINE=1",
		"CREWAI_DISABLE_TELEMETRY=true",
		"CREWAI_DISABLE_VERSION_CHECK=true",
		"CREWAI_TRACING_ENABLED=false",
		"OTEL_SDK_DISABLED=true")
	p.Args = append(p.Args, copyInto(t, p.Work, script))
	return p
}

// Node returns a copy of a JavaScript module as a Program. It can import the SDKs.
// OPENAI_BASE_URL and OPENAI_API_KEY name the endpoint.
func Node(t testing.TB, script string, to Endpoint) *Program {
	t.Helper()
	modules := NodeModules(t, pins(t))
	p := newProgram(t, "node").Set(to.openAI()...)
	rig.Must(t, os.Symlink(modules, filepath.Join(filepath.Dir(p.Work), "node_modules")))
	p.Args = append(p.Args, copyInto(t, p.Work, script))
	return p
}

// TypeScript is Node with this checkout's client, packed and installed.
func TypeScript(t testing.TB, script string, to Endpoint) *Program {
	t.Helper()
	p := Node(t, script, to)
	rig.Must(t, os.CopyFS(filepath.Join(p.Work, "node_modules", "doomstop"), os.DirFS(packedClient(t))))
	return p
}

func (e Endpoint) openAI() []string {
	return []string{"OPENAI_BASE_URL=" + e.URL + "/v1", "OPENAI_API_KEY=" + e.key()}
}

// ADK returns a Python script that can import Google's ADK, as a Program.
func ADK(t testing.TB, script string, to Endpoint) *Program {
	t.Helper()
	p := newProgram(t, pythonWith(t, "requirements-adk.txt"))
	p.Args = append(p.Args, copyInto(t, p.Work, script))
	return p.Set("GOOGLE_GEMINI_BASE_URL="+to.URL, "GEMINI_API_KEY="+to.key(), "OTEL_SDK_DISABLED=true")
}

// Schemathesis returns that tester of HTTP APIs, as a Program.
func Schemathesis(t testing.TB) *Program {
	t.Helper()
	return newProgram(t, filepath.Join(filepath.Dir(pythonWith(t, "requirements-schemathesis.txt")), "schemathesis"))
}
