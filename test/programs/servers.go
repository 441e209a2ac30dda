package programs

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

// A Server is another program that serves model APIs on loopback, until the test ends.
type Server struct {
	URL string // without /v1
	PID int
}

// serve runs the program with --host and --port, and waits until a path answers.
func (p *Program) serve(readyPath string) Server {
	p.t.Helper()
	address, err := child.FreeAddr()
	rig.Must(p.t, err)
	host, port, _ := net.SplitHostPort(address)
	log, err := os.Create(filepath.Join(p.Work, "log"))
	rig.Must(p.t, err)
	cmd := exec.Command(p.Args[0], append(p.Args[1:], "--host", host, "--port", port)...)
	cmd.Dir = p.Work
	cmd.Env = p.Env
	cmd.Stdout = log
	cmd.Stderr = log
	process, err := child.Start(cmd)
	rig.Must(p.t, err)
	p.t.Cleanup(func() {
		process.Kill()
		log.Close()
		if text, _ := os.ReadFile(log.Name()); p.t.Failed() {
			p.t.Logf("%s:\n%s", cmd, text[max(0, len(text)-3000):])
		}
	})
	server := Server{URL: "http://" + address, PID: process.PID()}
	for ; process.Running(); time.Sleep(100 * time.Millisecond) { // a first start compiles much, so only the test's timeout ends this
		if status, _ := rig.Get(server.URL+readyPath, ""); status == http.StatusOK {
			return server
		}
	}
	p.t.Fatalf("%s has ended", cmd)
	return server
}

// LiteLLM starts LiteLLM's proxy with a config file, and with variables for it to read. It is so
// slow to install that it also needs DOOMSTOP_TEST_LITELLM=1.
func LiteLLM(t testing.TB, config string, variables ...string) Server {
	t.Helper()
	if !HasLiteLLM() {
		t.Skip("needs LiteLLM; set DOOMSTOP_TEST_FULL=1 and DOOMSTOP_TEST_LITELLM=1 to install it")
	}
	p := newProgram(t, filepath.Join(filepath.Dir(pythonWith(t, "requirements-litellm.txt")), "litellm"))
	p.Args = append(p.Args, "--config", p.WriteHome("litellm.yaml", config))
	return p.Set(variables...).Set(
		"LITELLM_LOCAL_MODEL_COST_MAP=True",
		"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
		"LITELLM_LOCAL_BLOG_POSTS=True",
		"LITELLM_TELEMETRY=False",
		"HF_HUB_OFFLINE=1").serve("/health/liveliness")
}

// HasLiteLLM reports whether LiteLLM may be installed.
func HasLiteLLM() bool { return os.Getenv("DOOMSTOP_TEST_LITELLM") == "1" }

// LlamaServer starts llama.cpp's server with SmolLM2-135M-Instruct, a real model that is small
// enough for two cores. A step takes it seconds and a core to itself, so it also needs
// DOOMSTOP_TEST_LLAMA=1.
func LlamaServer(t testing.TB) Server {
	t.Helper()
	if os.Getenv("DOOMSTOP_TEST_LLAMA") != "1" {
		t.Skip("needs llama-server; set DOOMSTOP_TEST_FULL=1 and DOOMSTOP_TEST_LLAMA=1, and run it by itself")
	}
	rig.Need(t, "micromamba")
	source := filepath.Join(rig.Root(t), "test", "programs", "llama")
	dir := install(t, "llama", source, []string{"write_gguf.py"},
		[]string{"micromamba", "create", "--yes", "--quiet", "--prefix", "./conda", "--channel", "conda-forge", "llama.cpp=9222=cpu*"},
		[]string{pythonWith(t, "requirements-llama.txt"), "write_gguf.py"})
	return newProgram(t, filepath.Join(dir, "conda", "bin", "llama-server"),
		"--model", filepath.Join(dir, "model.gguf"), "--jinja", "--chat-template-file", filepath.Join(source, "template.jinja"),
		"--temp", "0", "--ctx-size", "4096", "--parallel", "1", "--threads", "1", "--offline", "--no-webui").serve("/health")
}

// SDKs returns a Python script that can import OpenAI's and Anthropic's SDKs, as a Program.
func SDKs(t testing.TB, script string) *Program {
	t.Helper()
	p := newProgram(t, pythonWith(t, "requirements-llama.txt"))
	p.Args = append(p.Args, copyInto(t, p.Work, script))
	return p
}
