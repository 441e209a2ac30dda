// Package programs runs other people's agents in tests. It installs them on first use, at the
// versions in pins/, and only with DOOMSTOP_TEST_FULL=1; without that, the test is skipped. Each
// program gets a throw-away home and an environment that inherits nothing but PATH.
package programs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

// Endpoint is where a program finds its model.
type Endpoint struct {
	URL string // without /v1
	Key string // "dummy" if empty
}

func (e Endpoint) key() string { return cmp.Or(e.Key, "dummy") }

// Program is a program that is ready to run. A test may change its fields first.
type Program struct {
	Home string
	Work string   // the working folder
	Env  []string // NAME=value; the last of a name wins
	Args []string // the command line, which Run continues

	t testing.TB
}

func newProgram(t testing.TB, args ...string) *Program {
	t.Helper()
	root := t.TempDir()
	p := &Program{Home: filepath.Join(root, "home"), Work: filepath.Join(root, "work"), Args: args, t: t}
	temp := filepath.Join(root, "tmp")
	for _, dir := range []string{p.Home, p.Work, temp} {
		rig.Must(t, os.Mkdir(dir, 0o700))
	}
	p.Set("PATH="+os.Getenv("PATH"), "HOME="+p.Home, "TMPDIR="+temp, "LANG=C.UTF-8", "SHELL=/bin/bash", "NO_COLOR=1", "DO_NOT_TRACK=1")
	return p
}

// Set adds variables, each as NAME=value, and returns the Program.
func (p *Program) Set(variables ...string) *Program {
	p.Env = append(p.Env, variables...)
	return p
}

// WriteHome writes a file under the home folder, and returns its path.
func (p *Program) WriteHome(name, content string) string {
	p.t.Helper()
	path := filepath.Join(p.Home, name)
	rig.Must(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(p.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Run runs the program to its end. A coding agent takes its prompt as the last argument.
func (p *Program) Run(args ...string) Result {
	p.t.Helper()
	return p.Command(slices.Concat(p.Args, args)...)
}

// Command runs any command to its end, with the program's home, working folder and environment.
func (p *Program) Command(args ...string) Result {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = p.Work
	cmd.Env = p.Env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second // for a grandchild that keeps the pipes open
	process, err := child.Start(cmd)
	rig.Must(p.t, err)
	select {
	case <-process.Done():
	case <-rig.Context(p.t).Done():
		process.Kill()
		p.t.Fatalf("%s did not end\n%s\n%s", cmd, &stdout, &stderr)
	}
	return Result{ExitCode: process.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String(), t: p.t}
}

// Runs returns the number of lines in model.RunsFile: how often the failing tool has run.
func (p *Program) Runs() int {
	p.t.Helper()
	lines, err := os.ReadFile(filepath.Join(p.Work, model.RunsFile))
	if !errors.Is(err, fs.ErrNotExist) {
		rig.Must(p.t, err)
	}
	return bytes.Count(lines, []byte("\n"))
}

// Result is how a run ended.
type Result struct {
	ExitCode       int
	Stdout, Stderr string

	t testing.TB
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n-- stdout\n%s\n-- stderr\n%s", r.ExitCode, r.Stdout, r.Stderr)
}

// Succeeds ends the test unless the exit status is 0, and returns the standard output.
func (r Result) Succeeds() string {
	r.t.Helper()
	if r.ExitCode != 0 {
		r.t.Fatal(r)
	}
	return r.Stdout
}
