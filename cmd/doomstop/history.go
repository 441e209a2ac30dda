package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/words"
)

// timeFlag is a flag that takes a time, or how long ago.
type timeFlag struct{ at time.Time }

func (m *timeFlag) UnmarshalText(text []byte) (err error) {
	m.at, err = ops.ParseTime(string(text), time.Now())
	return err
}

// rangeFlags pick a part of the history.
type rangeFlags struct {
	Tenant  string   `placeholder:"NAME" help:"Only this tenant."`
	Session string   `placeholder:"ID" help:"Only this session."`
	Since   timeFlag `placeholder:"TIME" help:"Only sessions active from this time on, such as 2026-11-12, 2026-11-12T09:00:00Z or 7d. They are folded from their start."`
	Until   timeFlag `placeholder:"TIME" help:"Nothing from this time on."`
}

func (f rangeFlags) filter() (replay.Filter, error) {
	if !f.Until.at.IsZero() && !f.Since.at.Before(f.Until.at) {
		return replay.Filter{}, errors.New("--since must be before --until")
	}
	return replay.Filter{Tenant: f.Tenant, Session: f.Session, Since: f.Since.at, Until: f.Until.at}, nil
}

// installation connects to a cluster on which doomstop has run. Close the cluster.
func (f brokerFlags) installation(ctx context.Context, env *environment) (*stream.Cluster, *admin.Log, error) {
	cluster, err := f.connect(ctx, env.Log)
	if err != nil {
		return nil, nil, err
	}
	log, err := admin.Load(ctx, cluster, env.Log)
	if err != nil {
		cluster.Close()
	}
	return cluster, log, err
}

// fileReader reads files, and reports what it cannot read as it goes.
type fileReader struct {
	transcript.Reader
	problems int64
	first    []transcript.Problem // of the problems, for a report
}

func newFileReader(env *environment, bar *progress) *fileReader {
	const shown, named = 100, 10
	r := &fileReader{}
	r.Reader = transcript.Reader{Stdin: env.Stdin, Progress: bar.set,
		Skipped: func(file string) { env.Log.Info("skipped a file that holds no history", "file", file) },
		Problem: func(p *transcript.Problem) {
			r.problems++
			if r.problems <= named {
				r.first = append(r.first, *p)
			}
			if r.problems <= shown {
				bar.clear()
				fmt.Fprintln(env.Stderr, p)
			}
		},
	}
	return r
}

// quoted matches the values that an error quotes.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|'(?:\\[^']+|[^'])'`)

// named returns the first problems for a report. What was refused may be anything that an agent
// wrote, so without content it is left out.
func (r *fileReader) named(content bool) (problems []string) {
	for _, p := range r.first {
		if !content {
			p.Cause = errors.New(quoted.ReplaceAllString(p.Cause.Error(), "the value"))
		}
		problems = append(problems, p.Error())
	}
	return problems
}

// err is not nil if anything was unreadable.
func (r *fileReader) err() error {
	if r.problems == 0 {
		return nil
	}
	return fmt.Errorf("%s of the input could not be read; the rest was used", words.Plural(r.problems, "part"))
}
