package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress draws a bar on a terminal once a run has lasted a second.
type progress struct {
	to    io.Writer
	began time.Time
	bar   *progressbar.ProgressBar
}

func newProgress(env *environment) *progress {
	if !isTerminal(env.Stderr) {
		return &progress{}
	}
	return &progress{to: env.Stderr, began: time.Now()}
}

func (p *progress) set(done, total int64) {
	if p.to == nil || p.bar == nil && time.Since(p.began) < time.Second {
		return
	}
	if p.bar == nil {
		if total == 0 {
			total = -1 // a spinner
		}
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(p.to), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetWidth(30), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set64(done) // a terminal that has gone needs no bar
}

// clear makes room for other output.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
