package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/test/child"
)

// doomstop is `doomstop run` with its defaults.
func (b *bench) doomstop(ctx context.Context, in *input) (*instance, error) {
	i, _, err := b.startDoomstop(ctx, in)
	return i, err
}

// strictDoomstop has the rules that the peer has.
func (b *bench) strictDoomstop(ctx context.Context, in *input) (*instance, error) {
	policy := filepath.Join(b.dir, "strict.yaml")
	if err := os.WriteFile(policy, []byte("mode: strict\n"), 0o644); err != nil {
		return nil, err
	}
	i, _, err := b.startDoomstop(ctx, in, "--policy", policy)
	return i, err
}

// startDoomstop also returns the URL that it serves.
func (b *bench) startDoomstop(ctx context.Context, in *input, flags ...string) (*instance, string, error) {
	addr, err := child.FreeAddr()
	if err != nil {
		return nil, "", err
	}
	dir, url := filepath.Join(b.dir, b.name("store")), "http://"+addr
	cmd := exec.Command(b.Doomstop, append([]string{"run", "--brokers", b.broker, "--topic-prefix", in.prefix, "--data-dir", dir, "--http", addr}, flags...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DOOMSTOP_") })
	p, err := b.spawn("doomstop", cmd)
	if err != nil {
		return nil, "", err
	}
	return &instance{
		process:  p,
		commands: commands{in.Cluster},
		count: func() (int, error) {
			total, err := metric(ctx, url, "doomstop_events_total")
			return int(total), err
		},
		settle: func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if _, err := (questions.Asker{Cluster: in.Cluster, Patient: true}).Settle(ctx); err != nil {
				return err
			}
			return p.await(ctx, "the last checkpoints", time.Second, func() (bool, error) {
				records, err := metric(ctx, url, "doomstop_records_past_checkpoint")
				return records == 0, err
			})
		},
		stop: func() error {
			p.Signal(syscall.SIGTERM)
			defer time.AfterFunc(patience, p.Kill).Stop()
			if status := p.ExitCode(); status != 0 {
				return fmt.Errorf("it exited with status %d", status)
			}
			return os.RemoveAll(dir)
		},
	}, url, nil
}

func get(ctx context.Context, url string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity") // compressing would be charged to doomstop
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return read(response.Body)
}

// metric adds up a counter or a gauge over its labels. It is 0 until the process listens.
func metric(ctx context.Context, url, name string) (total float64, err error) {
	err = get(ctx, url+"/metrics", func(body io.Reader) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(body)
		for _, m := range families[name].GetMetric() {
			total += m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
		return err
	})
	if errors.Is(err, syscall.ECONNREFUSED) {
		return 0, nil
	}
	return total, err
}
