package main

import (
	"bytes"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/bench/workload"
)

const stageSessions = 1000

type sample struct {
	data    []byte
	event   *events.Event
	session int
}

// samples returns the workload's events of one type, or all of them.
func samples(b *testing.B, only events.Type) (all []sample) {
	w := workload.New(workload.Shape{Seed: 1, Events: 100 * stageSessions, Sessions: stageSessions})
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
