package main

import (
	"bytes"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/test/bench/workload"
)

const stageSessions = 1000

type sample struct {
	data    []byte
	event   *events.Event
	session int
}

// samples returns the workload's events of one type, or all of them.
func samples(b *testing.B, only events.Type) []sample { return samplesOf(b, only, false) }

func samplesOf(b *testing.B, only events.Type, hashed bool) (all []sample) {
	w := workload.New(workload.Shape{Seed: 1, Events: 100 * stageSessions, Sessions: stageSessions, Hashed: hashed})
	for e := range w.Range(0, w.Events, nil) {
		data := bytes.Clone(e.JSON)
		event, err := events.Decode(data)
		if err != nil {
			b.Fatal(err)
		}
		if only == "" || event.Type == only {
			all = append(all, sample{data, event, e.Session})
		}
	}
	b.ReportAllocs()
	return all
}

func BenchmarkDecode(b *testing.B) {
	all := samples(b, "")
	var d events.Decoder
	var e events.Event
	for i := 0; b.Loop(); i++ {
		if err := d.Decode(all[i%len(all)].data, &e); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkFingerprint(b *testing.B) {
	all := samples(b, events.ToolCall)
	var canonical []byte
	for i := 0; b.Loop(); i++ {
		e := all[i%len(all)].event
		canonical = events.Canonical(canonical, e.Arguments)
		events.Fingerprint(e.Tool, canonical)
	}
}

func BenchmarkOutcome(b *testing.B) {
	all := samples(b, events.ToolResult)
	var outcomes events.Outcomes
	for i := 0; b.Loop(); i++ {
		outcomes.Hash(all[i%len(all)].event)
	}
}

func BenchmarkFold(b *testing.B) {
	all, p := samples(b, ""), policy.Default()
	var folder session.Folder
	states := make([]session.State, stageSessions)
	for i := 0; b.Loop(); i++ {
		if i%len(all) == 0 {
			clear(states)
		}
		s := all[i%len(all)]
		folder.Fold(p, &states[s.session], s.event, 1)
	}
}

// BenchmarkEvent is all that a worker does for an event, but for Kafka and checkpoints.
func BenchmarkEvent(b *testing.B) {
	all, p := samples(b, ""), policy.Default()
	store, err := state.Open(state.Options{Dir: b.TempDir() + "/state", Log: hclog.NewNullLogger()})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	var (
		d         events.Decoder
		e         events.Event
		folder    session.Folder
		partition *state.Partition
		sessions  = state.NewCache[session.State](16)
		key       []byte
	)
	for i := 0; b.Loop(); i++ {
		if i%len(all) == 0 {
			partition = store.Partition('s', state.Changelog{})
		}
		err := d.Decode(all[i%len(all)].data, &e)
		key = session.Key(key[:0], e.Tenant, e.SessionID)
		s, err2 := sessions.Edit(partition, key)
		if err != nil || err2 != nil {
			b.Fatal(err, err2)
		}
		folder.Fold(p, s, &e, 1_790_000_000_000)
	}
}
