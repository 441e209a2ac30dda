// Command bench measures doomstop beside a Kafka Streams program and a bare reader, on one Apache
// Kafka broker. Start it with test/bench/run. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/test/kafka"
)

type options struct {
	Quick      bool          `help:"Measure only whole and latency."`
	Only       []string      `help:"Measures to take: ${enum}." enum:"agree,whole,hashed,latency,million,disk,changelog,events,length,restore,idle" placeholder:"NAME"`
	Rounds     int           `help:"Runs of each program in each measure." default:"3"`
	LiveRounds int           `help:"The same at 5,000 events a second, where the latencies are noisy." default:"5"`
	Events     int           `help:"Events of the main workload. The sessions, and the other workloads, scale with it." default:"2000000"`
	Span       time.Duration `help:"Length of a round of latency or idle." default:"15s"`
	Seed       uint64        `help:"Seed of the workloads." default:"1"`
	NoPeer     bool          `help:"Leave out Kafka Streams, and the ratios to it."`
	Profile    string        `help:"After the timed rounds of each backlog and load, run it once more and save doomstop's profiles here." type:"path" placeholder:"DIR"`
	PeerJVM    []string      `help:"JVM flags that replace the peer's heap and collector." name:"peer-jvm" placeholder:"FLAG"`
	PeerSet    []string      `help:"Kafka Streams settings that override the peer's." placeholder:"NAME=VALUE"`
	Doomstop   string        `help:"The binary to measure. test/bench/run builds one." type:"existingfile" required:"" placeholder:"FILE"`
}

// fullEvents is the size of the main workload at which the targets are stated.
const fullEvents = 2_000_000

func (o *options) Validate() error {
	if min(o.Rounds, o.LiveRounds) < 1 || o.Events < fullEvents/100 || o.Span < time.Second {
		return errors.New("the least that can be measured is --rounds 1 --events 20000 --span 1s")
	}
	return nil
}

// scaled shrinks or grows a count of events or sessions as --events does.
func (o *options) scaled(n int) int { return int(int64(n) * int64(o.Events) / fullEvents) }

func (o *options) wants(measure string) bool {
	switch {
	case measure == "agree" && o.NoPeer:
		return false
	case len(o.Only) > 0:
		return slices.Contains(o.Only, measure)
	case o.Quick:
		return measure == "agree" || measure == "whole" || measure == "latency"
	}
	return true
}

// bench is one run of the benchmark.
type bench struct {
	options
	log    hclog.Logger
	dir    string // for stores, logs and classes
	broker string
	names  int // given out so far
	jvms   map[tuning]*speaker
	report report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	if len(os.Args) == 4 && os.Args[1] == readerMode {
		err = readBare(ctx, os.Args[2], os.Args[3])
	} else {
		b := &bench{log: hclog.New(&hclog.LoggerOptions{TimeFormat: time.TimeOnly}), jvms: map[tuning]*speaker{}}
		kong.Parse(&b.options, kong.Name("test/bench/run"),
			kong.Description("Measures doomstop beside Kafka Streams and a bare reader. Needs Linux, Java 17 or later and Maven."))
		err = b.run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	began := time.Now()
	if b.dir, err = os.MkdirTemp("", "doomstop-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	broker, err := kafka.Start(ctx, kafka.Options{
		JVM:      []string{"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"}, // as kafka-server-start.sh
		Settings: map[string]string{"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0"},
	})
	if err != nil {
		return err
	}
	defer broker.Close()
	b.broker = broker.Addrs[0]
	defer b.endJVMs()

	for _, measure := range []struct {
		name string
		take func(context.Context) error
	}{
		{"agree", b.agree}, {"whole", b.whole}, {"hashed", b.hashed}, {"restore", b.restore}, {"latency", b.latency},
		{"million", b.million}, {"disk", b.disk}, {"changelog", b.changelog},
		{"events", b.tenfoldEvents}, {"length", b.tenfoldLength}, {"idle", b.idle},
	} {
		if !b.wants(measure.name) {
			continue
		}
		b.log.Info("measuring " + measure.name)
		if err := measure.take(ctx); err != nil {
			b.report.printTable(os.Stdout)
			return fmt.Errorf("%s: %w", measure.name, err)
		}
	}
	b.report.printTable(os.Stdout)
	return b.report.printJSON(os.Stdout, map[string]float64{
		"events": float64(b.Events), "rounds": float64(b.Rounds), "seconds": time.Since(began).Round(time.Second).Seconds(),
	})
}

// name returns a name that no topic, group or file of this run has.
func (b *bench) name(stem string) string {
	b.names++
	return fmt.Sprintf("%s-%d", stem, b.names)
}

// alternate runs each trial once a round. Every round begins with the next one, so that neither
// drift nor a place in the order favours any.
func alternate(rounds int, trials ...func() error) error {
	for round := range rounds {
		for i := range trials {
			if err := trials[(round+i)%len(trials)](); err != nil {
				return err
			}
		}
	}
	return nil
}
