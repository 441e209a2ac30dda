package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func TestNoCommandReplacesAFileOfAnotherKind(t *testing.T) {
	w := newWorld(t)
	w.Run("policy", "apply", rig.File(t, "policy.yaml", ""))
	w.Publish(loop("s", 1, 3)...)
	text := strings.Join(loop("s", 1, 6), "\n")
	first, second := rig.File(t, "a.jsonl", text), rig.File(t, "b.jsonl", text)
	link, report, export := filepath.Join(w.dir, "link.html"), filepath.Join(w.dir, "report.html"), filepath.Join(w.dir, "export.gz")
	rig.Must(t, os.Symlink(first, link))
	for range 2 {
		w.Run("replay", "--html", report, second)
		w.Run("export", export)
	}

	for _, path := range []string{first, link, export, rig.File(t, "index.html", "<!doctype html><title>Mine</title>")} {
		w.Start("replay", "--html", path, second).Fails("is not a doomstop report")
	}
	for _, path := range []string{first, link, report} {
		w.Start("export", path).Fails("is not a doomstop export")
	}
	w.Start("token", "--tokens", first, "--tenant", "acme").Fails(first)
	w.Start("gateway", "key", "--config", first, "--key-id", "k").Fails(first)
	kept, err := os.ReadFile(first)
	rig.Must(t, err)
	rig.Equal(t, string(kept), text)
}

func TestDeadLettersCanBePickedByTenant(t *testing.T) {
	w := newWorld(t)
	w.start("")
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Events, 0, []stream.Record{
		{Value: []byte(`{"type":"first","tenant":"acme"}`)},
		{Value: []byte(`{"type":"second","tenant":"zeta"}`)},
		{Value: []byte(`third`)},
	}))
	w.Settle()
	dead := func(args ...string) string {
		return rig.Start(t, w.Env("auditor"), append([]string{"tail", "--dead", "--no-follow"}, args...)...).Succeeds()
	}
	rig.Equal(t, strings.Count(dead(), "\n"), 3)
	acme := dead("--tenant", "acme")
	rig.Equal(t, strings.Count(acme, "\n"), 1)
	rig.Contains(t, acme, "first")
}

func TestARestartKeepsALaterPolicy(t *testing.T) {
	w := newWorld(t)
	processor := w.start("max_steps: 100")
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "max_steps: 200"))
	processor.Stop()
	processor = w.start("max_steps: 100")
	rig.Contains(t, w.Run("policy", "show"), "max_steps: 200")
	processor.Stop()
	w.start("max_steps: 300")
	rig.Contains(t, w.Run("policy", "show"), "max_steps: 300")
}

func TestAnUnknownAdminEntryHaltsTheProcessor(t *testing.T) {
	w := newWorld(t)
	processor := w.start("")
	entry := `{"version":2,"release":"v9.0.0","token":"x","kind":"pause","sessions":[{"tenant":"default","session_id":"s"}]}`
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Admin, 0, []stream.Record{{Value: []byte(entry)}}))
	processor.Fails(`"pause", is unknown`, "doomstop v9.0.0")
	w.Processor(w.dir).Fails(`"pause", is unknown`)

	w.Run("topics", "accept", "--why", "a stray record")
	w.start("")
	w.Publish(loop("s", 1, 6)...)
	w.expect("s", ladder)
}
