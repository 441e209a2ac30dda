// Package console_test tries the operator's API and the console, over HTTP and in a real browser.
package console_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/processor/server"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, &broker) }

// broker is for the tests that run the binary.
var broker *rig.Broker

// A fleet is a broker and a server in this process, on one clock that a test may set.
type fleet struct {
	*rig.Rig
	client // with no token
	t      *testing.T
	behind atomic.Int64 // the clock, in nanoseconds
}

func (f *fleet) now() time.Time { return time.Now().Add(-time.Duration(f.behind.Load())) }

func (f *fleet) setClock(to time.Time) { f.behind.Store(int64(time.Since(to))) }

// newFleet has no server yet, so that its clock can be set back first.
func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t}
	kafka, err := embedded.Start(embedded.Config{Now: f.now})
	rig.Must(t, err)
	t.Cleanup(kafka.Close)
	f.Rig = (&rig.Broker{Addrs: []string{kafka.Addr()}}).Rig(t, topics.Layout{Partitions: 3})
	return f
}

// serve starts the server, with tokens unless tokensFile is empty. It returns what stops it.
func (f *fleet) serve(policyText, tokensFile string) (stop func()) {
	t := f.t
	p, err := policy.Parse("policy", policyText)
	rig.Must(t, err)
	guard, err := access.Load(tokensFile)
	rig.Must(t, err)
	listener, err := guard.Listen("127.0.0.1:0")
	rig.Must(t, err)
	s := &server.Server{
		Config:   runtime.Config{Cluster: f.Cluster, DataDir: t.TempDir(), Policy: p, Log: hclog.NewNullLogger()},
		Guard:    guard,
		Listener: listener,
		Now:      f.now,
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	f.client = newClient(t, "http://"+listener.Addr().String())
	rig.Eventually(t, "the server to be ready", func() bool { return f.get("/readyz").status == 200 })
	return stop
}

func startFleet(t *testing.T, policyText string) *fleet {
	f := newFleet(t)
	f.serve(policyText, "")
	return f
}

// fold publishes events, and waits for all their effects.
func (f *fleet) fold(lines ...[]string) {
	f.t.Helper()
	for _, some := range lines {
		f.Publish(some...)
	}
	f.Settle()
}

// tokens makes a file with a token for each of those given, and returns the secrets in order.
func tokens(t *testing.T, wanted ...access.Token) (file string, secrets []string) {
	file = filepath.Join(t.TempDir(), "tokens.yaml")
	for _, token := range wanted {
		secret, err := access.Add(file, token)
		rig.Must(t, err)
		secrets = append(secrets, secret)
	}
	return file, secrets
}

// A run writes the events of one session.
type run struct {
	tenant, key, id, agent, model string
	step                          int
}

func acme(id string) *run { return &run{tenant: "acme", key: "bot", id: id, model: "small"} }

func (r *run) event(rest string) string {
	head := fmt.Sprintf(`{"tenant":%q,"key_id":%q,"session_id":%q,"step":%d,`, r.tenant, r.key, r.id, r.step)
	if r.agent != "" {
		head += fmt.Sprintf(`"agent_id":%q,`, r.agent)
	}
	return strings.ReplaceAll(head+rest+"}", `\x1b`, `\u001b`)
}

func (r *run) spend(dollars string) []string {
	r.step++
	return []string{r.event(fmt.Sprintf(`"type":"usage","model":%q,"cost_usd":%s`, r.model, dollars))}
}

func (r *run) call(dollars, tool, arguments, status, output string) []string {
	return append(r.spend(dollars),
		r.event(fmt.Sprintf(`"type":"tool_call","call_id":"%s%d","tool":%q,"arguments":{"q":%q}`, r.agent, r.step, tool, arguments)),
		r.event(fmt.Sprintf(`"type":"tool_result","call_id":"%s%d","status":%q,"output":%q`, r.agent, r.step, status, output)))
}

// loop repeats a failing call at $1 a step. The second is observed, the third blocked and the sixth stopped.
func (r *run) loop(tool string, steps int) (lines []string) {
	for range steps {
		lines = append(lines, r.call("1", tool, "private-argument", "error", "private-error")...)
	}
	return lines
}

// work makes progress at a cent a step.
func (r *run) work(steps int) (lines []string) {
	for range steps {
		word := strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, fmt.Sprint(r.step))
		lines = append(lines, r.call("0.01", "read", word, "ok", "the page called "+word)...)
	}
	return lines
}
