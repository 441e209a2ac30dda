// Package stream owns every conversation with Kafka: connections, fetching, appending, group
// membership, and creating topics.
//
// kafka-go provides connections, TLS, SASL and routing. Record batches are read and written here,
// because its readers deliver aborted records and its writers acknowledge nothing by default.
package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	clientID = "doomstop"
	// brokerTimeout is how long a broker may wait for its replicas. It outlasts the 9 s in which
	// a cluster notices a dead one.
	brokerTimeout  = 10 * time.Second
	requestTimeout = brokerTimeout + 5*time.Second
	// refreshInterval limits how often errors may discard the connection pool.
	refreshInterval = 500 * time.Millisecond
	// patience bounds the retries of calls for which somebody is waiting.
	patience = 30 * time.Second
)

// Config says where the brokers are and how to log in. Security builds TLS and SASL.
type Config struct {
	Brokers []string
	Prefix  string // of topics and groups; empty means DefaultPrefix
	TLS     *tls.Config
	SASL    sasl.Mechanism
	Log     hclog.Logger
}

// Cluster is a Kafka cluster as seen through doomstop's topics. It is safe for concurrent use.
type Cluster struct {
	Topics Topics

	config    Config
	log       hclog.Logger
	bootstrap *bootstrap
	transport *kafka.Transport
	client    *kafka.Client
	refreshed atomic.Pointer[time.Time]
	answered  atomic.Bool            // a broker has accepted the login
	givesIDs  atomic.Bool            // a broker has been found to give topic ids
	token     atomic.Pointer[string] // that new connections log in with
	buffers   sync.Pool              // of *buffers
	// These are kept apart, or in time each would be as large as the largest fetch.
	smallBuffers, largeBuffers sync.Pool
}

// Open returns a Cluster without touching the network.
func Open(config Config) *Cluster {
	c := &Cluster{Topics: Names(config.Prefix), config: config, log: orSilent(config.Log)}
	c.transport = &kafka.Transport{
		ClientID:       clientID,
		TLS:            config.TLS,
		SASL:           config.SASL,
		MetadataTopics: c.Topics.All(),
	}
	c.bootstrap = newBootstrap(c.transport, config.Brokers)
	c.client = &kafka.Client{Addr: kafka.TCP(config.Brokers...), Transport: transportFunc(c.roundTrip)}
	c.buffers.New = func() any { return new(buffers) }
	c.smallBuffers.New = c.buffers.New
	c.largeBuffers.New = c.buffers.New
	return c
}

// Connect is Open, and then checks that a broker answers and accepts the login.
func Connect(ctx context.Context, config Config) (*Cluster, error) {
	c := Open(config)
	if _, err := c.describe(ctx, c.Topics.Events); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close releases the connections. Calls in progress keep theirs until they return.
func (c *Cluster) Close() { c.transport.CloseIdleConnections() }

type transportFunc func(context.Context, protocol.Message) (protocol.Message, error)

func (f transportFunc) RoundTrip(ctx context.Context, _ net.Addr, request kafka.Request) (kafka.Response, error) {
	return f(ctx, request)
}

// roundTrip is send for requests that the broker answers as soon as it can.
func (c *Cluster) roundTrip(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	return c.send(ctx, 0, request)
}

// send is the one way out to the network. The broker may hold the request for wait.
func (c *Cluster) send(ctx context.Context, wait time.Duration, request protocol.Message) (protocol.Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(c.config.Brokers) == 0 {
		return nil, fmt.Errorf("%w: no broker address was given", ErrUnreachable)
	}
	c.relogin(ctx)
	limited, cancel := context.WithTimeout(ctx, wait+requestTimeout)
	defer cancel()
	response, err := c.bootstrap.roundTrip(limited, request)
	if err == nil {
		c.answered.Store(true)
		return response, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	c.refresh()
	return nil, c.explain(err)
}

// refresh makes the next request look up the leaders again. kafka-go would go on asking a former
// leader for seconds, and offers no gentler way than dropping its pool.
func (c *Cluster) refresh() {
	last, now := c.refreshed.Load(), time.Now()
	if (last == nil || now.Sub(*last) >= refreshInterval) && c.refreshed.CompareAndSwap(last, &now) {
		c.Reconnect()
	}
}

// explain puts a failed connection in the user's terms.
func (c *Cluster) explain(err error) error {
	at := strings.Join(c.config.Brokers, ",")
	var (
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		network     *net.OpError
	)
	switch {
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return c.explainLogin(at)
	case errors.Is(err, errNoToken):
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, at, err)
	case errors.Is(err, kafka.UnsupportedSASLMechanism), errors.Is(err, kafka.IllegalSASLState):
		return fmt.Errorf("broker %s does not offer this SASL mechanism on this port: %w", at, err)
	case errors.As(err, &certificate):
		return fmt.Errorf("broker %s has a TLS certificate that is not trusted; check the CA file and the host name: %w", at, err)
	case errors.As(err, &notTLS):
		return fmt.Errorf("broker %s does not speak TLS on this port: %w", at, err)
	case errors.As(err, &network) && network.Op == "remote error":
		return fmt.Errorf("broker %s refused the TLS handshake; check the client certificate: %w", at, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		causes := "it is stopping, or its TLS and SASL settings differ from ours"
		if c.config.SASL != nil {
			causes = "the login is wrong or has expired, or " + causes
		}
		return fmt.Errorf("%w at %s: the broker hung up (%s)", ErrUnreachable, at, causes)
	case errors.Is(err, context.DeadlineExceeded):
		// Not wrapped: the caller would take it for the end of its own context.
		return fmt.Errorf("%w at %s: no answer in time", ErrUnreachable, at)
	case network != nil:
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, at, err)
	}
	return err
}

// describe asks a broker about topics. Client.Metadata would answer from a cache.
func (c *Cluster) describe(ctx context.Context, topics ...string) (*metadata.Response, error) {
	response, err := c.roundTrip(ctx, &uncached{Message: &metadata.Request{TopicNames: topics}})
	if err != nil {
		return nil, err
	}
	return response.(*uncached).Message.(*metadata.Response), nil
}

// uncached hides a message's type from the transport, which then sends it to any broker.
type uncached struct {
	protocol.Message
	version int16
}

func (u *uncached) Prepare(version int16)                   { u.version = version }
func (u *uncached) Required(map[protocol.ApiKey]int16) bool { return true }
func (u *uncached) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	response, err := protocol.RoundTrip(rw, u.version, 0, clientID, u.Message)
	return &uncached{Message: response}, err
}

// Partitions returns a topic's partition count, or an error that wraps ErrNoTopic.
func (c *Cluster) Partitions(ctx context.Context, topic string) (int, error) {
	response, err := c.describe(ctx, topic)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 {
		return 0, fmt.Errorf("topic %s: %w", topic, errMalformed)
	}
	n, err := partitionCount(response.Topics[0])
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", topic, err)
	}
	return n, nil
}

func partitionCount(topic metadata.ResponseTopic) (int, error) {
	switch code := kafka.Error(topic.ErrorCode); code {
	case 0:
		return len(topic.Partitions), nil
	case kafka.UnknownTopicOrPartition:
		return 0, ErrNoTopic
	default:
		return 0, brokerError(code)
	}
}

func orSilent(log hclog.Logger) hclog.Logger {
	if log == nil {
		return hclog.NewNullLogger()
	}
	return log
}
