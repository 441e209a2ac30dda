package rig

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/doomstop/doomstop/test/child"
)

// build brings the binary up to date, once per test process. All test packages share one in the user's
// cache directory, so an unchanged one is not linked again and nothing needs cleaning up.
var build = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	module, err := moduleRoot()
	if err != nil {
		return "", err
	}
	// go test caches a result until a file that the test looked at changes.
	_ = filepath.WalkDir(module, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != module && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
	// GOFLAGS may ask for the race detector.
	name := fmt.Sprintf("bin-%.6x", sha256.Sum256([]byte(module+os.Getenv("GOFLAGS"))))
	binary := filepath.Join(cache, "doomstop", name, "doomstop")
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(binary + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "./cmd/doomstop")
	cmd.Dir = module
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build doomstop: %w\n%s", err, output)
	}
	return binary, nil
})

// Binary returns the path of the doomstop binary.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	Must(t, err)
	return binary
}

// Process is a doomstop process.
type Process struct {
	*child.Process
	t              testing.TB
	args           []string
	stdout, stderr output
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Start starts doomstop with no DOOMSTOP_ variables but those in env. The process is killed when
// the test ends, and its log is shown if the test failed.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return StartBinary(t, Binary(t), env, args...)
}

// StartBinary is Start for another build of doomstop.
func StartBinary(t testing.TB, binary string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, args: args}
	cmd := exec.Command(binary, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DOOMSTOP_") }), env...)
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	var err error
	p.Process, err = child.Start(cmd)
	Must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Stderr(), "DATA RACE") {
			t.Errorf("%s has a data race", p)
		}
		if log := p.Stderr(); t.Failed() && log != "" {
			t.Logf("%s:\n%s", p, log[max(0, len(log)-6000):])
		}
	})
	return p
}

func (p *Process) String() string { return "doomstop " + strings.Join(p.args, " ") }

// Stdout returns the results so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the log so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait returns the exit status once the process has ended.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-Context(p.t).Done():
		p.t.Fatalf("%s did not end", p)
	}
	return p.ExitCode()
}

// Succeeds waits for exit status 0, and returns the results.
func (p *Process) Succeeds() string {
	p.t.Helper()
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s: exit status %d", p, status)
	}
	return p.Stdout()
}

// Fails waits for an exit status above 0, with each phrase in the log.
func (p *Process) Fails(phrases ...string) {
	p.t.Helper()
	if status := p.Wait(); status <= 0 {
		p.t.Fatalf("%s: exit status %d, want a failure", p, status)
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.Stderr(), phrase) {
			p.t.Fatalf("%s did not say %q", p, phrase)
		}
	}
}

// Stop sends SIGTERM and expects a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Succeeds()
}

// AwaitLog waits until the log has phrase.
func (p *Process) AwaitLog(phrase string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s to say %q", p, phrase), func() bool {
		running := p.Running()
		said := strings.Contains(p.Stderr(), phrase)
		if !running && !said {
			p.t.Fatalf("%s ended without saying %q", p, phrase)
		}
		return said
	})
}

// Env returns the variables that point a command at this Rig, as the user of a role.
func (r *Rig) Env(role string) []string {
	env := []string{"DOOMSTOP_BROKERS=" + strings.Join(r.Broker.Addrs, ","), "DOOMSTOP_TOPIC_PREFIX=" + r.Prefix}
	env = append(env, "DOOMSTOP_DRAIN_DELAY=0s") // no load balancer has to hear of a stop
	if !r.Broker.Secure() {
		return env
	}
	env = append(env, "DOOMSTOP_TLS_CA="+r.Broker.Apache.CAFile)
	if url := r.Broker.Apache.TokenURL; url != "" {
		return append(env, "DOOMSTOP_OAUTH_TOKEN_URL="+url, "DOOMSTOP_OAUTH_CLIENT_ID="+role, "DOOMSTOP_OAUTH_CLIENT_SECRET="+Password(role))
	}
	return append(env, "DOOMSTOP_SASL_USER="+role, "DOOMSTOP_SASL_PASSWORD="+Password(role))
}

// Start starts a doomstop command against this Rig, in the least role that is meant to run it.
func (r *Rig) Start(args ...string) *Process {
	r.t.Helper()
	role := "operator"
	switch command := args[0]; {
	case command == "run":
		role = "processor"
	case command == "gateway":
		role = "gateway"
	case command == "emit", command == "tail":
		role = "runtime"
	case command == "replay", slices.Index(args, "show") == 1:
		role = "auditor"
	}
	return Start(r.t, r.Env(role), args...)
}

// Run runs a doomstop command against this Rig, expects success and returns its results.
func (r *Rig) Run(args ...string) string {
	r.t.Helper()
	return r.Start(args...).Succeeds()
}

// Processor starts `doomstop run` on dataDir, serving HTTP on a free port.
func (r *Rig) Processor(dataDir string, args ...string) *Process {
	r.t.Helper()
	return r.Start(append([]string{"run", "--data-dir", dataDir, "--http", "127.0.0.1:0"}, args...)...)
}

// URL waits until a processor or a gateway serves HTTP and is ready, and returns its address.
func (p *Process) URL() string {
	p.t.Helper()
	p.AwaitLog("url=")
	url := regexp.MustCompile(`url=(http://[\d.:]+)`).FindStringSubmatch(p.Stderr())[1]
	Eventually(p.t, url+" to be ready", func() bool { status, _ := Get(url+"/readyz", ""); return status == http.StatusOK })
	return url
}
