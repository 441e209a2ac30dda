package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/kafka"
)

// Broker is a Kafka cluster that many Rigs can share, each under its own topic prefix.
type Broker struct {
	Addrs  []string
	Apache *kafka.Cluster // nil for the embedded broker
	Close  func()
}

// Secure reports whether clients need TLS, a login and ACLs.
func (b *Broker) Secure() bool { return b.Apache != nil && b.Apache.CAFile != "" }

func (b *Broker) adminAddrs() []string {
	if b.Apache != nil {
		return b.Apache.AdminAddrs
	}
	return b.Addrs
}

// Password returns the password of the user who is named after a role.
func Password(role string) string { return role + "-secret" }

// StartBroker starts the kind of broker that DOOMSTOP_TEST_BROKER names: embedded (the default),
// apache, apache-secure or apache-managed. It is meant for TestMain.
func StartBroker() (*Broker, error) {
	switch kind := os.Getenv("DOOMSTOP_TEST_BROKER"); kind {
	case "", "embedded":
		return startEmbedded()
	case "apache":
		return StartApache(kafka.Options{})
	case "apache-secure", "apache-managed":
		users := map[string]string{}
		for _, role := range topics.Roles(stream.Names("")) {
			users[role.Name] = Password(role.Name)
		}
		return StartApache(kafka.Options{Users: users, Managed: kind == "apache-managed"})
	default:
		return nil, fmt.Errorf("DOOMSTOP_TEST_BROKER is %q; use embedded, apache, apache-secure or apache-managed", kind)
	}
}

// StartApache starts Apache Kafka.
func StartApache(options kafka.Options) (*Broker, error) {
	cluster, err := kafka.Start(context.Background(), options)
	if err != nil {
		return nil, err
	}
	return &Broker{Addrs: cluster.Addrs, Apache: cluster, Close: cluster.Close}, nil
}

func startEmbedded() (*Broker, error) {
	broker, err := embedded.Start(embedded.Config{})
	if err != nil {
		return nil, err
	}
	return &Broker{Addrs: []string{broker.Addr()}, Close: broker.Close}, nil
}

// Main is the body of a TestMain whose tests share one StartBroker.
func Main(m *testing.M, broker **Broker) {
	var err error
	if *broker, err = StartBroker(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer (*broker).Close()
	RunWaiting(m)
}

// RunWaiting runs tests that mostly wait, so more at once than a small machine has cores. -parallel overrules it.
func RunWaiting(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}
