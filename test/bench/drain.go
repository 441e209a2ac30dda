package main

import (
	"context"
	"fmt"
	"math"
	"time"
)

// drained is what it took one instance to work through a backlog.
type drained struct{ events, cpu, wall, peak float64 }

func (d drained) perCPUSecond() float64 { return d.events / d.cpu }
func (d drained) perSecond() float64    { return d.events / d.wall }
func (d drained) cpuSeconds() float64   { return d.cpu }
func (d drained) seconds() float64      { return d.wall }
func (d drained) peakMB() float64       { return d.peak }

// A mark is a moment in the life of a process.
type mark struct {
	at  time.Time
	cpu float64
}

func (p *process) mark() (mark, error) {
	cpu, err := p.cpuSeconds()
	return mark{time.Now(), cpu}, err
}

// begin waits for the first event, and returns the last moment at which none had been counted.
func (i *instance) begin(ctx context.Context) (mark, error) {
	last, err := i.mark()
	if err != nil {
		return last, err
	}
	err = i.await(ctx, "the first event", 20*time.Millisecond, func() (bool, error) {
		now, err := i.mark()
		if err != nil {
			return false, err
		}
		n, err := i.count()
		if n == 0 {
			last = now
		}
		return n > 0, err
	})
	return last, err
}

// reach waits until total events are counted. Asking costs the process CPU, so it asks once a
// second, and more often only near the end.
func (i *instance) reach(ctx context.Context, total int) error {
	began, advanced, last := time.Now(), time.Now(), 0
	for {
		n, err := i.count()
		switch {
		case err != nil || n == total:
			return err
		case n > total:
			return fmt.Errorf("it counted %d events, and the input has %d", n, total)
		case n > last:
			advanced, last = time.Now(), n
		case time.Since(advanced) > patience:
			return fmt.Errorf("it is stuck at %d of %d events", n, total)
		}
		elapsed := time.Since(began).Seconds()
		left := elapsed * float64(total-n) / float64(n+1)
		if err := i.pause(ctx, time.Duration(max(0.01, min(left/3, elapsed, 1))*float64(time.Second))); err != nil {
			return err
		}
	}
}

// drain times a program, with no earlier state, from its first event to its last. Its CPU time
// and memory also cover making the final state durable.
func (b *bench) drain(ctx context.Context, start program, in *input) (d drained, err error) {
	if err := in.forget(ctx); err != nil {
		return d, err
	}
	d.events = float64(in.records.Load())
	err = with(ctx, start, in, func(i *instance) error {
		first, err := i.begin(ctx)
		if err != nil {
			return err
		}
		if err := i.reach(ctx, int(d.events)); err != nil {
			return err
		}
		d.wall = time.Since(first.at).Seconds()
		if err := i.settle(); err != nil {
			return err
		}
		last, err := i.mark()
		if err != nil {
			return err
		}
		const tick = 0.01 // the least that /proc can show
		d.cpu = max(tick, last.cpu-first.cpu)
		d.peak, err = i.peakMB()
		b.log.Info(i.name, "events", int(d.events), "per_cpu_second", int(d.perCPUSecond()), "cpu_seconds", rounded(d.cpu), "seconds", rounded(d.wall), "peak_mb", math.Round(d.peak))
		return err
	})
	return d, err
}

// drains returns a trial that adds one drain to rounds.
func (b *bench) drains(ctx context.Context, start program, in *input, rounds *[]drained) func() error {
	return func() error {
		d, err := b.drain(ctx, start, in)
		*rounds = append(*rounds, d)
		return err
	}
}
