// Package rig runs doomstop for end-to-end tests: it builds the binary, starts brokers and
// processes, publishes events and reads what comes out. Everything ends with the test.
package rig

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	kafkago "github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

// Patience bounds every wait. It is long, because only a failing test spends it.
const Patience = 2 * time.Minute

// Rig is one installation of doomstop: a topic prefix on a broker.
type Rig struct {
	Broker  *Broker
	Prefix  string
	Topics  stream.Topics
	Cluster *stream.Cluster // allowed everything
	Admin   *kafkago.Client // for what doomstop itself never does, such as deleting a topic

	t testing.TB
}

// New returns a Rig on an embedded broker of its own, with the topics created.
func New(t testing.TB) *Rig {
	t.Helper()
	broker, err := startEmbedded()
	Must(t, err)
	t.Cleanup(broker.Close)
	return broker.Rig(t, topics.Layout{})
}

// Rig returns a Rig with its topics created.
func (b *Broker) Rig(t testing.TB, layout topics.Layout) *Rig {
	t.Helper()
	r := b.Bare(t)
	Must(t, topics.Ensure(Context(t), r.Cluster, layout))
	return r
}

// Bare returns a Rig without topics. On a secure broker, each role has the ACLs that `topics plan`
// prints for it.
func (b *Broker) Bare(t testing.TB) *Rig {
	t.Helper()
	r := &Rig{Broker: b, Prefix: "t" + strings.ToLower(rand.Text()[:8]), t: t}
	r.Cluster = stream.Open(stream.Config{Brokers: b.adminAddrs(), Prefix: r.Prefix})
	t.Cleanup(r.Cluster.Close)
	r.Topics = r.Cluster.Topics
	transport := &kafkago.Transport{MetadataTTL: 2 * time.Second}
	t.Cleanup(transport.CloseIdleConnections)
	r.Admin = &kafkago.Client{Addr: kafkago.TCP(b.adminAddrs()...), Transport: transport, Timeout: Patience}
	if b.Secure() {
		r.allowRoles()
	}
	return r
}

// Publish sends each event, given as JSON, to its session's home partition.
func (r *Rig) Publish(lines ...string) {
	r.t.Helper()
	ctx := Context(r.t)
	partitions, err := r.Cluster.Partitions(ctx, r.Topics.Events)
	Must(r.t, err)
	batches := make([][]stream.Record, partitions)
	for _, line := range lines {
		event, err := events.Decode([]byte(line))
		Must(r.t, err)
		home := stream.Home(event.SessionID, partitions)
		batches[home] = append(batches[home], stream.Record{Key: []byte(event.SessionID), Value: []byte(line)})
	}
	for p, batch := range batches {
		Must(r.t, r.Cluster.Publish(ctx, r.Topics.Events, p, batch))
	}
}

// Settle waits until everything published so far has had all its effects.
func (r *Rig) Settle() {
	r.t.Helper()
	_, err := questions.Asker{Cluster: r.Cluster, Patient: true}.Settle(Context(r.t))
	Must(r.t, err)
}

// AwaitCommits is Settle for processors of any release. It waits for their groups' offsets.
func (r *Rig) AwaitCommits() {
	r.t.Helper()
	t := r.Topics
	ctx := Context(r.t)
	for _, stage := range [][2]string{{t.SessionGroup, t.Events}, {t.SessionGroup, t.Events}, {t.FleetGroup, t.Totals}} {
		ends, err := r.Cluster.Ends(ctx, stage[1])
		Must(r.t, err)
		Eventually(r.t, stage[0]+" to commit", func() bool {
			commits, err := r.Cluster.Committed(ctx, stage[0], stage[1])
			for partition, end := range ends {
				if commits[partition].Next < end {
					return false
				}
			}
			return err == nil
		})
	}
}

// Each calls fn for every record that a partition holds now.
func (r *Rig) Each(topic string, partition int, fn func(*stream.Record)) {
	r.t.Helper()
	ctx := Context(r.t)
	var start, end int64
	Must(r.t, stream.Retry(ctx, nil, "list offsets", func() (err error) {
		start, end, err = r.Cluster.Bounds(ctx, topic, partition)
		return err
	}))
	Must(r.t, r.Cluster.Read(ctx, topic, partition, start, end, func(record *stream.Record) error {
		fn(record)
		return nil
	}))
}

// Control returns what the control topic holds now, in order and without redeliveries.
func (r *Rig) Control() (commands []*events.Command, alerts []*events.Alert) {
	r.t.Helper()
	seen := map[string]bool{}
	r.Each(r.Topics.Control, 0, func(record *stream.Record) {
		control, err := events.DecodeControl(record.Value)
		Must(r.t, err)
		switch {
		case seen[control.ID()]:
		case control.Command != nil:
			commands = append(commands, control.Command)
		case control.Alert != nil:
			alerts = append(alerts, control.Alert)
		}
		seen[control.ID()] = true
	})
	return commands, alerts
}

// AwaitCommand returns the first command that match accepts, once there is one.
func (r *Rig) AwaitCommand(what string, match func(*events.Command) bool) (found *events.Command) {
	r.t.Helper()
	Eventually(r.t, what, func() bool {
		commands, _ := r.Control()
		for _, found = range commands {
			if match(found) {
				return true
			}
		}
		return false
	})
	return found
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	ticker := backoff.NewTicker(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMaxInterval(200*time.Millisecond), backoff.WithMaxElapsedTime(Patience)))
	defer ticker.Stop()
	for range ticker.C {
		if done() {
			return
		}
	}
	t.Fatalf("gave up waiting for %s", what)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Full reports whether DOOMSTOP_TEST_FULL=1 asks for tests at their whole size, which -short overrules.
func Full() bool { return os.Getenv("DOOMSTOP_TEST_FULL") == "1" && !testing.Short() }

// Slow skips a test that takes long, for the reason given, unless Full.
func Slow(t testing.TB, why string) {
	t.Helper()
	if !Full() {
		t.Skipf("%s; set DOOMSTOP_TEST_FULL=1 to run it", why)
	}
}

// Need skips the test unless DOOMSTOP_TEST_FULL=1, and then fails it if a program is missing.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	if os.Getenv("DOOMSTOP_TEST_FULL") != "1" {
		t.Skipf("needs %s; set DOOMSTOP_TEST_FULL=1 to run it", strings.Join(programs, " and "))
	}
	for _, program := range programs {
		_, err := exec.LookPath(program)
		Must(t, err)
	}
}

// File writes a file that lasts for the test, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
