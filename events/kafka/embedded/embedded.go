// Package embedded owns the development broker: franz-go's kfake, speaking the Kafka protocol
// inside this process. It has one node and no authentication, and does not sync its writes.
package embedded

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kfake"
)

// Config says where a Broker listens and keeps its topics.
type Config struct {
	Listen string // host:port. Empty means a free port, and an empty host means loopback
	// Advertise is the host, or host:port, at which clients are told to reach the broker. Empty
	// means the address listened on, or loopback if that is every interface.
	Advertise string
	Dir       string // empty means memory
	Log       hclog.Logger
	// Now gives records their append times. nil means the real clock.
	Now func() time.Time
}

// Broker is a running development broker.
type Broker struct {
	cluster *kfake.Cluster
	addr    string
	lock    io.Closer
	stop    context.CancelFunc
	cleaner sync.WaitGroup
	closed  sync.Once
}

// Start returns a Broker that is ready for clients.
func Start(config Config) (_ *Broker, err error) {
	log := config.Log
	if log == nil {
		log = hclog.NewNullLogger()
	}
	listener, err := listen(config)
	if err != nil {
		return nil, fmt.Errorf("the embedded broker cannot listen on %q; choose another address: %w", config.Listen, err)
	}
	b := &Broker{addr: listener.Addr().String(), lock: io.NopCloser(nil)}
	defer func() {
		if err != nil {
			listener.Close()
			b.lock.Close()
		}
	}()
	options := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
		kfake.WithLogger(logger{log}),
	}
	if config.Dir != "" {
		if err := os.MkdirAll(config.Dir, 0o700); err != nil {
			return nil, fmt.Errorf("create the embedded broker's directory: %w", err)
		}
		lock, err := vfs.Default.Lock(filepath.Join(config.Dir, "LOCK"))
		if err != nil {
			return nil, fmt.Errorf("cannot lock %s; is another doomstop using it? %w", config.Dir, err)
		}
		b.lock = lock
		options = append(options, kfake.DataDir(config.Dir))
	}
	if b.cluster, err = kfake.NewCluster(options...); err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	stampNextProduce(b.cluster, config.Now)
	ctx, stop := context.WithCancel(context.Background())
	b.stop = stop
	b.cleaner.Go(func() { b.clean(ctx) })
	return b, nil
}

// Addr returns the host:port that clients connect to.
func (b *Broker) Addr() string { return b.addr }

// Close stops the broker and saves its state.
func (b *Broker) Close() {
	b.closed.Do(func() {
		b.stop()
		b.cleaner.Wait()
		b.cluster.Close()
		b.lock.Close()
	})
}

// clean applies compaction and retention, which kfake does not resume by itself after a restart.
func (b *Broker) clean(ctx context.Context) {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			b.cluster.Compact()
			b.cluster.ApplyRetention()
		}
	}
}

func listen(config Config) (net.Listener, error) {
	const loopback = "127.0.0.1"
	host, port, err := net.SplitHostPort(cmp.Or(config.Listen, ":0"))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, loopback), port))
	if err != nil {
		return nil, err
	}
	bound := listener.Addr().(*net.TCPAddr)
	if _, _, err := net.SplitHostPort(config.Advertise); err == nil {
		return advertised{listener, address(config.Advertise)}, nil
	}
	host = bound.IP.String()
	if bound.IP.IsUnspecified() {
		host = loopback
	}
	return advertised{listener, address(net.JoinHostPort(cmp.Or(config.Advertise, host), strconv.Itoa(bound.Port)))}, nil
}

// advertised gives a listener another address, since kfake tells clients its listener's.
type advertised struct {
	net.Listener
	addr address
}

func (a advertised) Addr() net.Addr { return a.addr }

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

type logger struct{ hclog.Logger }

func (l logger) Logf(level kfake.LogLevel, format string, args ...any) {
	switch {
	case level == kfake.LogLevelError:
		l.Error(fmt.Sprintf(format, args...))
	case level == kfake.LogLevelWarn:
		l.Warn(fmt.Sprintf(format, args...))
	case l.IsTrace():
		l.Trace(fmt.Sprintf(format, args...))
	}
}
