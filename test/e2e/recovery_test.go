package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// halfway leaves the session s two steps into its loop, and no processor running.
func halfway(t *testing.T) *world {
	w := newWorld(t)
	p := w.start("max_steps: 100")
	w.Publish(loop("s", 1, 2)...)
	w.Settle()
	p.Stop()
	return w
}

// finish checks that the streak and the cost have survived.
func (w *world) finish() *rig.Process {
	w.t.Helper()
	p := w.start("")
	w.Publish(loop("s", 3, 6)...)
	rig.Eventually(w.t, "the stop", func() bool { commands, _ := w.Control(); return len(commands) >= 5 || !p.Running() })
	w.expect("s", ladder)
	rig.Contains(w.t, w.Run("session", "show", "s", "--format", "json"), `"steps":6`, `"cost_usd":0.6,`)
	return p
}

func (w *world) recreate(topic string) {
	w.DeleteTopic(topic)
	rig.Must(w.t, topics.Ensure(rig.Context(w.t), w.Cluster, topics.Layout{}))
}

func (w *world) accept() { w.Run("topics", "accept", "--why", "testing") }

func TestProcessorsShareAndHandOverPartitions(t *testing.T) {
	w := newWorld(t)
	publish := func(from, to int) {
		for n := range 12 {
			w.Publish(loop(fmt.Sprint("s", n), from, to)...)
		}
		w.Settle()
	}
	first := w.start("")
	publish(1, 1)
	second := w.Processor(t.TempDir(), "--log-level", "debug")
	second.AwaitLog("restored: fold=session")
	publish(2, 2)
	first.Kill()
	publish(3, 6)
	for n := range 12 {
		w.expect(fmt.Sprint("s", n), ladder)
	}
	if n := strings.Count(second.Stderr(), "restored: fold=session"); n < partitions {
		t.Errorf("the survivor restored %d partitions", n)
	}
}

func TestADamagedStoreIsRebuilt(t *testing.T) {
	w := halfway(t)
	tables, _ := filepath.Glob(filepath.Join(w.dir, "state", "*.sst"))
	for _, table := range tables {
		data, err := os.ReadFile(table)
		rig.Must(t, err)
		data[100] ^= 0xff
		rig.Must(t, os.WriteFile(table, data, 0o600))
	}
	rig.Contains(t, w.finish().Stderr(), "set aside")
}

func TestAddedPartitions(t *testing.T) {
	w := halfway(t)
	running := w.start("")
	running.AwaitLog("assigned: fold=session")
	w.GrowTopic(w.Topics.Events, 7)
	running.Fails("the partition count has changed", "topics accept")
	w.Processor(w.dir).Fails("the partition count has changed", "topics accept")
	w.accept()
	if stream.Home("s", 7) == stream.Home("s", partitions) {
		t.Fatal("producers would not move the session")
	}
	w.finish()
}

func TestARecreatedEventsTopic(t *testing.T) {
	w := halfway(t)
	w.recreate(w.Topics.Events)
	for range 10 { // so that the old offset exists in the new log too
		w.Publish(`{"type":"session_end","session_id":"s"}`)
	}
	w.Processor(w.dir).Fails(w.Topics.Events+" was recreated", "topics accept")
	w.accept()
	w.start("").AwaitLog("accepted loss")
	w.Publish(loop("s", 3, 6)...)
	rig.Eventually(t, "the stop", func() bool { commands, _ := w.Control(); return len(commands) >= 5 })
	w.expect("s", ladder)
}

func TestInputLostToRetention(t *testing.T) {
	w := halfway(t)
	w.Publish(`{"type":"session_end","session_id":"s"}`)
	rig.Must(t, w.Cluster.Trim(rig.Context(t), w.Topics.Events, stream.Home("s", partitions), 7))
	w.Processor(w.dir).Fails("lost offsets 6 to 6 to retention", "topics accept")
	w.accept()
	w.finish()
	rig.Contains(t, w.Run("replay", "--session", "s"), "Partial")
	rig.Contains(t, w.Run("replay", "--verify"), "0 differences", "cannot be checked")
}

func TestARecreatedChangelog(t *testing.T) {
	w := halfway(t)
	w.recreate(w.Topics.SessionChangelog)
	rig.Must(t, w.Cluster.Trim(rig.Context(t), w.Topics.Events, stream.Home("s", partitions), 6))
	p := w.finish()
	rig.Contains(t, p.Stderr(), "the changelog was recreated")
}

func TestARecreatedChangelogWithNoLocalCopy(t *testing.T) {
	w := halfway(t)
	w.recreate(w.Topics.SessionChangelog)
	w.dir = t.TempDir()
	rig.Contains(t, w.finish().Stderr(), "folding the input again")
}

func TestARecreatedAdminTopic(t *testing.T) {
	w := halfway(t)
	w.recreate(w.Topics.Admin)
	w.Processor(w.dir).Fails(w.Topics.Admin+" was recreated", "policy apply", "topics accept")
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "max_steps: 100"))
	w.accept()
	w.finish()
}

func TestHarmfulSettingsAreNamed(t *testing.T) {
	w := newWorld(t)
	w.DeleteTopic(w.Topics.SessionChangelog)
	w.CreateTopic(w.Topics.SessionChangelog, partitions, map[string]string{"cleanup.policy": "compact"})
	w.Processor(w.dir).Fails("cleanup.policy=compact", "Set it to delete")
}
