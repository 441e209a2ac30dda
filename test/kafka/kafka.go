// Package kafka launches Apache Kafka for tests and benchmarks, in KRaft mode on loopback.
// It needs Java 17 or later, and Maven the first time.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/test/child"
)

const (
	clusterID    = "ZG9vbXN0b3AtdGVzdHMtMQ"
	startTimeout = 3 * time.Minute
)

// Options describes a cluster. The zero value is one plaintext broker.
type Options struct {
	Brokers int // each is also a controller
	// Users maps user names to passwords. If there are any, Addrs needs TLS and SASL (PLAIN or
	// SCRAM), MutualAddrs needs a client certificate, and whatever no ACL allows is refused.
	Users map[string]string
	// Managed, with Users, is like a cloud's service: users log in with short-lived tokens from
	// TokenURL, and some topic settings are forbidden.
	Managed bool
	// JVM replaces the default flags, which favour a quick start and a small heap over speed.
	JVM []string
	// Settings are added to each broker's server.properties.
	Settings map[string]string
	// Env holds more environment variables, by broker.
	Env [][]string
}

// Cluster is a running cluster. Brokers are numbered from 0, which is also their node id.
type Cluster struct {
	Addrs       []string // for clients
	MutualAddrs []string // with Users only
	AdminAddrs  []string // plaintext, and allowed everything
	TokenURL    string   // if Managed
	Certificates

	options     Options
	dir, jars   string
	controllers []string
	brokers     []*child.Process
	issuer      *httptest.Server
}

// Start returns a cluster whose brokers all answer. Close it.
func Start(ctx context.Context, options Options) (_ *Cluster, err error) {
	n := cmp.Or(options.Brokers, 1)
	c := &Cluster{options: options, brokers: make([]*child.Process, n)}
	if c.jars, err = Jars(ctx, pom); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "doomstop-kafka-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	var taken []string
	for len(taken) < 4*n {
		addr, err := child.FreeAddr()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(taken, addr) {
			taken = append(taken, addr)
		}
	}
	c.controllers, c.AdminAddrs, c.Addrs = taken[:n], taken[n:2*n], taken[n:2*n]
	if len(options.Users) > 0 {
		c.Addrs, c.MutualAddrs = taken[2*n:3*n], taken[3*n:]
		if c.Certificates, err = WriteCertificates(c.dir); err != nil {
			return nil, err
		}
	}
	if options.Managed {
		if err := c.manage(ctx); err != nil {
			return nil, err
		}
	}
	var formats errgroup.Group
	for i := range n {
		formats.Go(func() error { return c.format(ctx, i) })
	}
	if err := formats.Wait(); err != nil {
		return nil, err
	}
	return c, c.Restart(ctx)
}

// Close kills the brokers and deletes their data.
func (c *Cluster) Close() {
	for i := range c.brokers {
		c.Kill(i)
	}
	if c.issuer != nil {
		c.issuer.Close()
	}
	os.RemoveAll(c.dir)
}

// Kill ends a broker as kill -9 does.
func (c *Cluster) Kill(broker int) {
	if p := c.brokers[broker]; p != nil {
		p.Kill()
	}
}

// PID returns a broker's process id.
func (c *Cluster) PID(broker int) int { return c.brokers[broker].PID() }

// Controls reports whether a broker is also the active controller, by its own record.
func (c *Cluster) Controls(broker int) (bool, error) {
	state, err := os.ReadFile(filepath.Join(c.file(broker, "data"), "__cluster_metadata-0", "quorum-state"))
	return gjson.GetBytes(state, "leaderId").Int() == int64(broker), err
}

// Restart starts every broker that is not running, and waits until all of them answer.
func (c *Cluster) Restart(ctx context.Context) error {
	for i, p := range c.brokers {
		if p != nil && p.Running() {
			continue
		}
		log, err := os.OpenFile(c.file(i, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		cmd := exec.Command("java", c.javaArgs("kafka.Kafka", c.file(i, "properties"))...)
		cmd.Stdout, cmd.Stderr = log, log
		if i < len(c.options.Env) {
			cmd.Env = append(os.Environ(), c.options.Env[i]...)
		}
		c.brokers[i], err = child.Start(cmd)
		log.Close()
		if err != nil {
			return fmt.Errorf("start broker %d: %w", i, err)
		}
	}
	for i := range c.brokers {
		if err := c.await(ctx, i); err != nil {
			log, _ := os.ReadFile(c.file(i, "log"))
			return fmt.Errorf("broker %d did not start: %w\n%s", i, err, log[max(0, len(log)-4000):])
		}
	}
	return nil
}

// await waits until a broker knows all the others.
func (c *Cluster) await(ctx context.Context, broker int) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return backoff.Retry(func() error {
		if !c.brokers[broker].Running() {
			return backoff.Permanent(fmt.Errorf("it exited with status %d", c.brokers[broker].ExitCode()))
		}
		transport := &kafkago.Transport{}
		defer transport.CloseIdleConnections()
		client := kafkago.Client{Addr: kafkago.TCP(c.AdminAddrs[broker]), Transport: transport, Timeout: 2 * time.Second}
		metadata, err := client.Metadata(ctx, &kafkago.MetadataRequest{})
		if err == nil && len(metadata.Brokers) < len(c.brokers) {
			return fmt.Errorf("it knows %d brokers", len(metadata.Brokers))
		}
		return err
	}, backoff.WithContext(backoff.NewConstantBackOff(100*time.Millisecond), ctx))
}

func (c *Cluster) file(broker int, extension string) string {
	return filepath.Join(c.dir, fmt.Sprintf("broker-%d.%s", broker, extension))
}

func (c *Cluster) javaArgs(args ...string) []string {
	flags := c.options.JVM
	if flags == nil {
		flags = []string{"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	}
	return slices.Concat(flags, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", c.classPath()}, args)
}

func (c *Cluster) classPath() string {
	return filepath.Join(c.jars, "*") + string(os.PathListSeparator) + c.dir
}

func (c *Cluster) format(ctx context.Context, broker int) error {
	var properties strings.Builder
	for name, value := range c.settings(broker) {
		fmt.Fprintf(&properties, "%s=%s\n", name, value)
	}
	if err := os.WriteFile(c.file(broker, "properties"), []byte(properties.String()), 0o600); err != nil {
		return err
	}
	args := c.javaArgs("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", c.file(broker, "properties"))
	for user, password := range c.options.Users {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user, password))
		}
	}
	if output, err := exec.CommandContext(ctx, "java", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("format broker %d (Java 17 or later is needed): %w\n%s", broker, err, output)
	}
	return nil
}

func (c *Cluster) settings(broker int) map[string]string {
	var voters []string
	for i, addr := range c.controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", i, addr))
	}
	replicas := strconv.Itoa(min(3, len(c.brokers)))
	listeners := "ADMIN://" + c.AdminAddrs[broker]
	s := map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  strconv.Itoa(broker),
		"log.dirs":                                 filepath.ToSlash(c.file(broker, "data")),
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"controller.listener.names":                "CONTROLLER",
		"inter.broker.listener.name":               "ADMIN",
		"listener.security.protocol.map":           "CONTROLLER:PLAINTEXT,ADMIN:PLAINTEXT,CLIENT:SASL_SSL,MUTUAL:SSL",
		"auto.create.topics.enable":                "false",
		"group.initial.rebalance.delay.ms":         "0",
		"offsets.topic.num.partitions":             "3",
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.num.partitions":     "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            "1",
		"log.cleaner.dedupe.buffer.size":           strconv.Itoa(4 << 20),
		"log.index.size.max.bytes":                 strconv.Itoa(1 << 20),
	}
	if len(c.options.Users) > 0 {
		listeners += ",CLIENT://" + c.Addrs[broker] + ",MUTUAL://" + c.MutualAddrs[broker]
		const login = "org.apache.kafka.common.security.%sLoginModule required %s;"
		var plainUsers []string
		for user, password := range c.options.Users {
			plainUsers = append(plainUsers, fmt.Sprintf("user_%s=%q", user, password))
		}
		maps.Copy(s, map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS", // who uses the plaintext listeners
			"listener.name.client.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.client.plain.sasl.jaas.config":         fmt.Sprintf(login, "plain.Plain", strings.Join(plainUsers, " ")),
			"listener.name.client.scram-sha-256.sasl.jaas.config": fmt.Sprintf(login, "scram.Scram", ""),
			"listener.name.client.scram-sha-512.sasl.jaas.config": fmt.Sprintf(login, "scram.Scram", ""),
			"listener.name.mutual.ssl.client.auth":                "required",
			"ssl.keystore.type":                                   "PEM",
			"ssl.keystore.location":                               filepath.ToSlash(c.ServerFile),
			"ssl.truststore.type":                                 "PEM",
			"ssl.truststore.location":                             filepath.ToSlash(c.CAFile),
		})
	}
	if c.options.Managed {
		maps.Copy(s, managedSettings())
	}
	s["advertised.listeners"] = listeners
	s["listeners"] = listeners + ",CONTROLLER://" + c.controllers[broker]
	maps.Copy(s, c.options.Settings)
	return s
}
