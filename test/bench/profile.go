package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A profiler starts doomstop for a run that is not timed, because profiling costs CPU.
type profiler struct {
	*bench
	measure string
	flags   []string
	url     string
}

func (p *profiler) start(ctx context.Context, in *input) (i *instance, err error) {
	i, p.url, err = p.startDoomstop(ctx, in, append(p.flags, "--pprof")...)
	return i, err
}

func (p *profiler) saveCPU(ctx context.Context, seconds float64) error {
	return p.save(ctx, "cpu", fmt.Sprintf("profile?seconds=%.0f", seconds))
}

func (p *profiler) save(ctx context.Context, kind, path string) error {
	return get(ctx, p.url+"/debug/pprof/"+path, func(body io.Reader) error {
		profile, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		file := filepath.Join(p.Profile, p.measure+"."+kind+".pprof")
		p.log.Info("saving a profile", "file", file)
		return errors.Join(os.MkdirAll(p.Profile, 0o755), os.WriteFile(file, profile, 0o644))
	})
}

// profile drains the input once more. The heap is profiled at the end, and the CPU for about as
// long as the timed rounds took.
func (b *bench) profile(ctx context.Context, name string, in *input, timed []drained, flags ...string) error {
	if b.Profile == "" {
		return nil
	}
	if err := in.forget(ctx); err != nil {
		return err
	}
	p := &profiler{bench: b, measure: name, flags: flags}
	return with(ctx, p.start, in, func(i *instance) error {
		if _, err := i.begin(ctx); err != nil {
			return err
		}
		if err := p.saveCPU(ctx, each(timed, drained.seconds).median()+1); err != nil {
			return err
		}
		return errors.Join(i.settle(), p.save(ctx, "heap", "heap?gc=1"))
	})
}

// profileLoad profiles the CPU during one more round of a load.
func (b *bench) profileLoad(ctx context.Context, l load) error {
	if b.Profile == "" {
		return nil
	}
	p := &profiler{bench: b, measure: l.name}
	_, err := b.pace(ctx, p.start, l, func() error { return p.saveCPU(ctx, (leadIn + b.Span).Seconds()) })
	return err
}
