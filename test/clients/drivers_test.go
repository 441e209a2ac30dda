package clients_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// fields are a line of the contract, or its answer.
type fields map[string]any

func (f fields) text(name string) string {
	text, _ := f[name].(string)
	return text
}

func (f fields) number(name string) int {
	number, _ := f[name].(float64)
	return int(number)
}

// A driver turns a line into a call on a client.
type driver func(line fields) (answer fields, err error)

const overKafka = "go over Kafka"

func drivers() map[string]func(*testing.T, *rig.Rig) driver {
	return map[string]func(*testing.T, *rig.Rig) driver{
		"go": func(t *testing.T, _ *rig.Rig) driver { return newGoDriver(t, stream.Config{}) },
		overKafka: func(t *testing.T, r *rig.Rig) driver {
			return newGoDriver(t, stream.Config{Brokers: r.Broker.Addrs, Prefix: r.Prefix})
		},
		"python": func(t *testing.T, _ *rig.Rig) driver {
			return start(t, programs.Python(t, filepath.Join(rig.Root(t), "clients/python/tests/driver.py"), programs.Endpoint{}))
		},
		"typescript": func(t *testing.T, _ *rig.Rig) driver {
			return start(t, programs.TypeScript(t, filepath.Join(rig.Root(t), "clients/typescript/test/driver.mjs"), programs.Endpoint{}))
		},
	}
}

func start(t *testing.T, program *programs.Program) driver {
	cmd := exec.CommandContext(t.Context(), program.Args[0], program.Args[1:]...)
	cmd.Dir = program.Work
	cmd.Env = program.Env
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	rig.Must(t, err)
	out, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	answers := bufio.NewReader(out)
	return func(line fields) (answer fields, err error) {
		if err := json.NewEncoder(in).Encode(line); err != nil {
			return nil, err
		}
		text, err := answers.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		return answer, json.Unmarshal(text, &answer)
	}
}

type goDriver struct {
	kafka    stream.Config
	client   *doomstop.Client
	sessions map[string]*doomstop.Session
}

func newGoDriver(t *testing.T, kafka stream.Config) driver {
	d := &goDriver{kafka: kafka, sessions: map[string]*doomstop.Session{}}
	t.Cleanup(d.close)
	return func(line fields) (fields, error) {
		answer, err := d.do(t.Context(), line)
		if blocked, ok := errors.AsType[*doomstop.BlockedError](err); ok {
			return fields{"refused": "blocked", "reason": string(blocked.Reason), "message": blocked.Message}, nil
		}
		if stopped, ok := errors.AsType[*doomstop.StoppedError](err); ok {
			return fields{"refused": "stopped", "reason": string(stopped.Reason), "message": stopped.Message}, nil
		}
		if errors.Is(err, doomstop.ErrUnavailable) {
			return fields{"refused": "unavailable"}, nil
		}
		return answer, err
	}
}

func (d *goDriver) close() {
	if d.client != nil {
		_ = d.client.Close(context.Background())
	}
}

func (d *goDriver) open(line fields) (err error) {
	d.close()
	config := doomstop.Config{
		Kafka:        d.kafka,
		Tenant:       line.text("tenant"),
		KeyID:        line.text("key_id"),
		AwaitTimeout: time.Duration(line.number("await_timeout_ms")) * time.Millisecond,
		StartTimeout: time.Duration(line.number("start_timeout_ms")) * time.Millisecond,
		AlwaysAwait:  line["always_await"] == true,
		FailClosed:   line["fail_closed"] == true,
		SendOutputs:  line["send_outputs"] == true,
		SendText:     line["send_text"] == true,
		Buffer:       line.number("buffer"),
		BufferBytes:  line.number("buffer_bytes"),
		Log:          hclog.NewNullLogger(),
	}
	if len(d.kafka.Brokers) == 0 {
		config.URL = line.text("url")
	}
	d.client, err = doomstop.New(config)
	return err
}

func (d *goDriver) do(ctx context.Context, line fields) (fields, error) {
	s := d.sessions[line.text("on")]
	switch action := line.text("do"); action {
	case "open":
		return nil, d.open(line)
	case "session":
		d.sessions[line.text("as")] = d.client.Session(doomstop.SessionOptions{ID: line.text("id"), Source: events.Source(line.text("source"))})
	case "agent":
		d.sessions[line.text("as")] = s.Agent(line.text("id"))
	case "turn":
		s.Turn(events.Source(line.text("source")))
	case "step":
		final, err := s.Step(ctx)
		return fields{"final": final, "advice": s.Guidance().Advice, "model": s.Guidance().Model}, err
	case "usage":
		s.Usage(line["reply"])
	case "text":
		s.Text(line.text("text"))
	case "compaction":
		s.Compaction()
	case "end":
		s.End()
	case "call":
		return callTool(ctx, s, line)
	case "state":
		stop := cmp.Or(s.Stopped(), new(doomstop.StoppedError))
		return fields{"stopped": string(stop.Reason), "notice": stop.Notice, "observed": s.Observed()}, nil
	case "stats":
		stats := d.client.Stats()
		return fields{"pending": stats.Pending, "dropped": stats.Dropped, "awaited": stats.Awaited, "unanswered": stats.Unanswered}, nil
	case "flush":
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return nil, d.client.Flush(ctx)
	default:
		return nil, fmt.Errorf("no such action: %q", action)
	}
	return nil, nil
}

func callTool(ctx context.Context, s *doomstop.Session, line fields) (fields, error) {
	ran := false
	call := doomstop.Call{Tool: line.text("tool"), Arguments: line["arguments"], LoopKey: line["loop_key"]}
	_, err := doomstop.Run(ctx, s, call, func() (any, error) {
		ran = true
		if text := line.text("error"); text != "" {
			return nil, errors.New(text)
		}
		return line["output"], nil
	})
	if ran {
		return fields{"ran": true}, nil
	}
	return nil, err
}
