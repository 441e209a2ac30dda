package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/doomstop/doomstop/test/child"
)

// patience bounds every wait for a program that is making no progress.
const patience = 2 * time.Minute

// process is a measured program, with its log in a file.
type process struct {
	*child.Process
	name, logFile string
}

func (b *bench) spawn(name string, cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(filepath.Join(b.dir, b.name("log")))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	started, err := child.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &process{started, name, log.Name()}, nil
}

// blame adds the end of the log to an error.
func (p *process) blame(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(p.logFile)
	return fmt.Errorf("%s: %w\n%s", p.name, err, log[max(0, len(log)-3000):])
}

// pause sleeps, unless the process or ctx ends first.
func (p *process) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-p.Done():
		return fmt.Errorf("it exited with status %d", p.ExitCode())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await polls until done says so.
func (p *process) await(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up waiting for %s", what))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := p.pause(ctx, every); err != nil {
			return err
		}
	}
}

// cpuSeconds returns the user and system time so far, less that of a JVM's compiler threads.
func (p *process) cpuSeconds() (float64, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	whole, err := proc.Stat()
	if err != nil {
		return 0, err
	}
	threads, err := procfs.AllThreads(p.PID())
	seconds := whole.CPUTime()
	for _, thread := range threads {
		// A thread may have ended since it was listed. Compiler threads are set never to.
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, " CompilerThre") {
			seconds -= stat.CPUTime()
		}
	}
	return seconds, err
}

// resetPeak lowers the kernel's record of peak resident memory to what is resident now.
func (p *process) resetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.PID()), []byte("5"), 0)
}

func (p *process) peakMB() (float64, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / 1e6, err
}

// A speaker is a process that answers each line of its input with its count of events.
type speaker struct {
	*process
	in  io.Writer
	out *bufio.Reader
}

func (b *bench) spawnSpeaker(name string, cmd *exec.Cmd) (*speaker, error) {
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p, err := b.spawn(name, cmd)
	return &speaker{p, in, bufio.NewReader(out)}, err
}

func (s *speaker) say(words ...string) (int, error) {
	if _, err := fmt.Fprintln(s.in, strings.Join(words, "\t")); err != nil {
		return 0, err
	}
	line, err := s.out.ReadString('\n')
	if err != nil {
		return 0, fmt.Errorf("no answer to %s: %w", words[0], err)
	}
	return strconv.Atoi(strings.TrimSpace(line))
}

func (s *speaker) count() (int, error) { return s.say("count") }

// An instance is one of the three programs at work on an input.
type instance struct {
	*process
	commands commands
	count    func() (int, error) // events so far
	settle   func() error        // returns once its state and outputs for the whole input are in Kafka
	stop     func() error        // ends it cleanly and deletes its local store
}

// A program starts an instance with an empty local store. It resumes from whatever changelog the
// input has for it.
type program func(context.Context, *input) (*instance, error)

// with runs an instance for the length of use.
func with(ctx context.Context, start program, in *input, use func(*instance) error) error {
	i, err := start(ctx, in)
	if err != nil {
		return err
	}
	if err := use(i); err != nil {
		i.Kill()
		return i.blame(err)
	}
	return i.blame(i.stop())
}
