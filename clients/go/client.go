// Package doomstop guards an agent: it reports the agent's steps and tool calls, and obeys
// the processor's commands. Reporting happens in the background. A session waits for the
// processor only once it has been told to, or is repeating itself faster than it could be told.
package doomstop

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// Config says where doomstop is and how to treat it. The zero value talks to `doomstop dev`.
type Config struct {
	// URL and Token are for the HTTP API. They default to DOOMSTOP_URL, or else
	// http://127.0.0.1:8787, and to DOOMSTOP_TOKEN.
	URL, Token string
	// Kafka, if it names brokers, is used in place of HTTP.
	Kafka stream.Config

	// Tenant is needed only without a token, or with an operator's.
	Tenant string
	// KeyID names the API key that sessions spend from. It is never the secret.
	KeyID string

	// AwaitTimeout bounds the wait for one answer. The default is 250 ms.
	AwaitTimeout time.Duration
	// StartTimeout bounds the one wait for the stops in force: of a new client, and of a
	// session whose id the client has not met. The default is 2 s.
	StartTimeout time.Duration
	// AlwaysAwait asks before every step and call, for agents faster than the round trip.
	AlwaysAwait bool
	// FailClosed refuses steps and calls, with ErrUnavailable, while doomstop cannot be asked.
	FailClosed bool
	// SendOutputs sends tool outputs whole, in place of their hashes.
	SendOutputs bool
	// SendText sends the model's words whole, in place of their digests.
	SendText bool
	// Buffer is how many events may wait to be sent before all but usage is dropped. The default is 10,000.
	Buffer int
	// BufferBytes is how much may wait before other events give way to usage, and usage is summed. The default is 32 MiB.
	BufferBytes int
	// Log defaults to warnings on standard error.
	Log hclog.Logger
}

// Stats counts a client's events. Dropped ones found the buffer full, were refused, or were
// still waiting at Close. Unanswered ones were waited for in vain.
type Stats struct{ Pending, Delivered, Dropped, Awaited, Unanswered int }

// A Client is safe for concurrent use. A process needs one for each tenant.
type Client struct {
	config  Config
	emitter *emitter.Emitter
	view    *view.View
	release func()
	direct  bool // to Kafka, with no server that could say what is in force

	prefix                      string // of every id, so that the stream can pick this client's answers
	serial, awaited, unanswered atomic.Int64
	warned, warnedOfEstimate    atomic.Bool
	start                       sync.Once
}

// New returns a client without waiting for the network, which may be down. Close it.
func New(config Config) (*Client, error) {
	config.Tenant = fit(config.Tenant)
	config.AwaitTimeout = cmp.Or(config.AwaitTimeout, 250*time.Millisecond)
	config.StartTimeout = cmp.Or(config.StartTimeout, 2*time.Second)
	if config.Log == nil {
		config.Log = hclog.New(&hclog.LoggerOptions{Name: "doomstop", Level: hclog.Warn})
	}
	c := &Client{
		config: config,
		view:   view.New(10_000),
		prefix: strings.ToLower(rand.Text()[:16]) + "-",
	}

	var (
		to         emitter.Destination
		follow     func(context.Context) error
		disconnect func()
	)
	switch {
	case len(config.Kafka.Brokers) > 0 && config.URL != "":
		return nil, errors.New("doomstop: set URL or Kafka, not both")
	case len(config.Kafka.Brokers) > 0:
		config.Kafka.Log = cmp.Or(config.Kafka.Log, config.Log)
		cluster := stream.Open(config.Kafka)
		c.direct = true
		to = emitter.Kafka(cluster)
		disconnect = cluster.Close
		follow = func(ctx context.Context) error { return c.view.Follow(ctx, cluster, config.Log) }
	default:
		address := cmp.Or(config.URL, os.Getenv("DOOMSTOP_URL"), "http://127.0.0.1:8787")
		link, err := newLink(c, address, cmp.Or(config.Token, os.Getenv("DOOMSTOP_TOKEN")))
		if err != nil {
			return nil, err
		}
		to = link.destination()
		follow = link.follow
		disconnect = link.http.CloseIdleConnections
	}

	c.emitter = emitter.New(to, emitter.Config{MaxEvents: config.Buffer, MaxBytes: config.BufferBytes, Log: config.Log, Failed: c.view.Wake})
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		if err := follow(ctx); err != nil && ctx.Err() == nil {
			config.Log.Error("commands cannot be read, so nothing will be blocked", "error", err)
		}
	})
	c.release = sync.OnceFunc(func() {
		cancel()
		following.Wait()
		disconnect()
	})
	return c, nil
}

// started waits, once, until the stops in force are known or doomstop proves unreachable.
// The wait is shared by all sessions, so no one caller's context ends it.
func (c *Client) started() {
	c.start.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), c.config.StartTimeout)
		defer cancel()
		c.view.Wait(ctx, func() bool { return !c.view.LastHeard().IsZero() || c.emitter.Stats().Failure != nil })
	})
}

// silenceLimit is three of the server's heartbeats.
const silenceLimit = 30 * time.Second

// trouble says why a session's events or commands are not getting through, or is nil.
func (c *Client) trouble(sessionID string) error {
	if err := c.emitter.Failure(sessionID); err != nil {
		return err
	}
	if time.Since(c.view.LastHeard()) > silenceLimit {
		return errors.New("commands cannot be read")
	}
	return nil
}

func (c *Client) newID() string { return c.prefix + strconv.FormatInt(c.serial.Add(1), 36) }

func (c *Client) emit(e *events.Event) bool {
	err := c.emitter.Emit(e, nil)
	if err != nil && !c.warned.Swap(true) {
		c.config.Log.Warn("events are being dropped; Stats counts them", "error", err)
	} else if err == nil && e.Await {
		c.awaited.Add(1)
	}
	return err == nil
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	s := c.emitter.Stats()
	return Stats{
		Pending:    s.Pending,
		Delivered:  s.Delivered,
		Dropped:    s.Dropped,
		Awaited:    int(c.awaited.Load()),
		Unanswered: int(c.unanswered.Load()),
	}
}

// Flush waits until the events so far are in Kafka, or ctx ends.
func (c *Client) Flush(ctx context.Context) error { return c.emitter.Flush(ctx) }

// Close flushes until ctx ends, or for 5 s if it has no deadline, and drops what is left.
func (c *Client) Close(ctx context.Context) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	defer c.release()
	return c.emitter.Close(ctx)
}

// fit shortens a name that is past the limit, keeping different names different.
func fit(name string) string {
	name = strings.ToValidUTF8(name, "\ufffd")
	if len(name) <= events.MaxIdentifier {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.ToValidUTF8(name[:128], "") + "-" + hex.EncodeToString(sum[:16])
}

func (c *Client) tenant() string { return cmp.Or(c.config.Tenant, events.Default) }
