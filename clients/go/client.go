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
	// StartTimeout bounds a turn's one wait for the stops in force. The default is 2 s.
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
	view    *view.View // has the answers to awaited events, and wakes those who wait
	way     way
	release func()

	prefix                      string // of every id
	serial, awaited, unanswered atomic.Int64
	warned, warnedOfEstimate    atomic.Bool
	silent                      atomic.Bool // a wait for a reply was in vain, and none has come since
}

// A way is how a client learns what is in force: over HTTP, or from Kafka.
type way interface {
	inForce(a agent, turnID string) view.InForce
	// learn waits until the stops in force for a session are known, or doomstop proves unreachable.
	learn(ctx context.Context, s *Session)
	// distrust says that what is known of an agent may be out of date.
	distrust(a agent)
	// sending is told of each event before it is queued.
	sending(a agent, e *events.Event)
	// trouble says why commands are not getting through, or is nil.
	trouble() error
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
		c.way = &direct{client: c}
		to = emitter.Kafka(cluster)
		disconnect = cluster.Close
		follow = func(ctx context.Context) error { return c.view.Follow(ctx, cluster, config.Log) }
	default:
		address := cmp.Or(config.URL, os.Getenv("DOOMSTOP_URL"), "http://127.0.0.1:8787")
		endpoint, err := newEndpoint(address, cmp.Or(config.Token, os.Getenv("DOOMSTOP_TOKEN")), config.AwaitTimeout)
		if err != nil {
			return nil, err
		}
		link := &link{client: c, endpoint: endpoint, agents: map[agent]*standing{}}
		c.way = link
		to = link.destination()
		follow = link.poll
		disconnect = endpoint.http.CloseIdleConnections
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

// trouble says why a session's events or commands are not getting through, or is nil.
func (c *Client) trouble(sessionID string) error {
	return cmp.Or(c.emitter.Failure(sessionID), c.way.trouble())
}

// down reports whether an event's answer cannot be expected.
func (c *Client) down(sessionID string) bool {
	return c.emitter.Failure(sessionID) != nil || c.silent.Load()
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
