// Package clock gives a process that a test starts a time of day of its own, which can jump while it
// runs. The machine's clock is never touched. It needs Linux and gcc.
package clock

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/doomstop/doomstop/test/rig"
)

var (
	//go:embed testdata/shift.c
	shiftSource string
	//go:embed testdata/libc_time.go
	libcTimeSource string
)

// A Clock is the time of day of the processes that are started with its Env.
type Clock struct {
	Env []string

	t    testing.TB
	file *os.File
}

// New returns a clock that is right.
func New(t testing.TB) *Clock {
	t.Helper()
	dir := t.TempDir()
	library := filepath.Join(dir, "shift.so")
	run(t, exec.Command("gcc", "-O2", "-shared", "-fPIC", "-o", library, rig.File(t, "shift.c", shiftSource), "-ldl"))
	file, err := os.Create(filepath.Join(dir, "shift"))
	rig.Must(t, err)
	t.Cleanup(func() { file.Close() })
	c := &Clock{Env: []string{"LD_PRELOAD=" + library, "CLOCK_SHIFT_FILE=" + file.Name()}, t: t, file: file}
	c.Shift(0)
	return c
}

// Shift makes the clock wrong by so many whole seconds.
func (c *Clock) Shift(by time.Duration) {
	c.t.Helper()
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(by/time.Second)), 0)
	rig.Must(c.t, err)
}

// Build compiles the Go program in a folder so that it follows a Clock, and returns its path. Java
// needs no such step.
func Build(t testing.TB, folder string) string {
	t.Helper()
	folder, err := filepath.Abs(folder)
	rig.Must(t, err)
	added := rig.File(t, "libc_time.go", libcTimeSource)
	overlay := rig.File(t, "overlay.json", fmt.Sprintf(`{"Replace":{%q:%q}}`, filepath.Join(folder, "libc_time.go"), added))
	program := filepath.Join(t.TempDir(), filepath.Base(folder))
	run(t, exec.Command("go", "build", "-C", folder, "-buildvcs=false", "-overlay", overlay, "-ldflags=-checklinkname=0 -s -w", "-o", program))
	return program
}

func run(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
