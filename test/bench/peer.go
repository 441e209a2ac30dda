package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/kafka"
)

var (
	//go:embed peer/*.java
	peerSources embed.FS
	//go:embed peer/pom.xml
	peerPOM string
)

// A tuning is what the peer is set up to be good at.
type tuning int

const (
	forThroughput tuning = iota
	forLatency
	forLargeState
)

func (t tuning) jvmFlags() []string {
	if t == forLatency {
		return []string{"-Xms512m", "-Xmx512m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=10", "-XX:+AlwaysPreTouch"}
	}
	if t == forLargeState { // with 256 MB it runs out of heap
		return []string{"-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"}
	}
	return []string{"-Xms256m", "-Xmx256m", "-XX:+UseParallelGC"}
}

// The cache holds all 20,000 sessions, so RocksDB and the changelog are written only at commits,
// which keep their default of every 30 s.
func (t tuning) settings() []string {
	both := []string{"statestore.cache.max.bytes=33554432", "replication.factor=1", "restore.consumer.max.poll.records=10000"}
	if t == forLatency {
		return append(both, "num.stream.threads=1", "producer.linger.ms=0")
	}
	return append(both, "num.stream.threads=2", "producer.batch.size=262144", "consumer.receive.buffer.bytes=-1")
}

func (b *bench) compilePeer(ctx context.Context) (classPath string, err error) {
	jars, err := kafka.Jars(ctx, peerPOM)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(b.dir, b.name("classes"))
	if err := os.CopyFS(dir, peerSources); err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "peer")
	classPath = dir + ":" + filepath.Join(jars, "*")
	if output, err := exec.CommandContext(ctx, "javac", "-cp", classPath, filepath.Join(dir, "Peer.java")).CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile the peer (a JDK 17 or later is needed): %w\n%s", err, output)
	}
	return classPath, nil
}

// peer returns Kafka Streams in a warm JVM, which lasts until the benchmark ends.
func (b *bench) peer(ctx context.Context, t tuning) (program, error) {
	start := func(ctx context.Context, in *input) (*instance, error) { return b.startPeer(ctx, t, in) }
	if b.jvms[t] != nil {
		return start, nil
	}
	classPath, err := b.compilePeer(ctx)
	if err != nil {
		return nil, err
	}
	flags := t.jvmFlags()
	if len(b.PeerJVM) > 0 {
		flags = b.PeerJVM
	}
	cmd := exec.Command("java", slices.Concat(flags, []string{
		"-XX:-UseDynamicNumberOfCompilerThreads", // so that their time can be told from the rest
		"-Djava.io.tmpdir=" + b.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath, "Peer",
	})...)
	cmd.Env = append(os.Environ(), "MALLOC_ARENA_MAX=2") // glibc's default lets RocksDB's freed memory pile up
	jvm, err := b.spawnSpeaker("Kafka Streams", cmd)
	if err != nil {
		return nil, err
	}
	b.jvms[t] = jvm
	// A second instance takes paths that make the JVM discard code compiled for the first.
	b.log.Info("warming up the JVM")
	return start, b.withBacklog(ctx, b.shape(300_000, 3_000), func(in *input) error {
		_, first := b.drain(ctx, start, in)
		if first != nil {
			return first
		}
		_, second := b.drain(ctx, start, in)
		return second
	})
}

func (b *bench) startPeer(ctx context.Context, t tuning, in *input) (*instance, error) {
	jvm, dir := b.jvms[t], filepath.Join(b.dir, b.name("store"))
	say := func(words ...string) error {
		_, err := jvm.say(words...)
		return err
	}
	err := errors.Join(jvm.resetPeak(), say(slices.Concat(
		[]string{"start", in.Topics.Events, in.peerCommands(), "bootstrap.servers=" + b.broker, "application.id=" + in.peerGroup(), "state.dir=" + dir},
		t.settings(), b.PeerSet)...))
	return &instance{
		process:  jvm.process,
		commands: commands{in.peer},
		count:    jvm.count,
		settle: func() error {
			if err := say("commit"); err != nil {
				return err
			}
			return jvm.await(ctx, "a commit", 50*time.Millisecond, func() (bool, error) { return in.committed(ctx, in.peerGroup()) })
		},
		stop: func() error { return errors.Join(say("close"), os.RemoveAll(dir)) },
	}, jvm.blame(err)
}

func (b *bench) endJVMs() {
	for _, jvm := range b.jvms {
		jvm.Kill()
	}
}

// shape is a workload of so many events and sessions at full scale.
func (b *bench) shape(events, sessions int) workload.Shape {
	return workload.Shape{Seed: b.Seed, Events: b.scaled(events), Sessions: max(1, b.scaled(sessions))}
}
