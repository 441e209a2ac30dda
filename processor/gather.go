package processor

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/doomstop/doomstop/events/stream"
)

// gathered holds records so that they can be folded session by session. Sessions share nothing, so
// that changes no result, and a session is then decoded and encoded once for all its events.
type gathered struct {
	seed    maphash.Seed
	records []gatheredRecord
	last    []int32 // by hash, one more than the place of the latest record
}

type gatheredRecord struct {
	*stream.Record
	clock int64
	hash  uint32 // of its session's id
	next  int32  // the place of the next record with a like hash, or 0
}

func newGathered() *gathered { return &gathered{seed: maphash.MakeSeed()} }

func (g *gathered) add(r *stream.Record, sessionID []byte, clock int64) {
	g.records = append(g.records, gatheredRecord{Record: r, clock: clock, hash: uint32(maphash.Bytes(g.seed, sessionID))})
}

// bySession yields each record with its clock, and forgets them all. Those of one session come in order.
func (g *gathered) bySession() iter.Seq2[*stream.Record, int64] {
	return func(yield func(*stream.Record, int64) bool) {
		defer func() {
			clear(g.records)
			g.records = g.records[:0]
		}()
		g.link()
		for first := range g.records {
			for r := &g.records[first]; r.Record != nil; r = &g.records[r.next] {
				record := r.Record
				r.Record = nil // which also ends a chain, at the first of all
				if !yield(record, r.clock) {
					return
				}
			}
		}
	}
}

// link chains the records whose hashes are alike. Two sessions may share a chain, which does no harm.
func (g *gathered) link() {
	size := 1 << bits.Len(uint(len(g.records)))
	g.last = slices.Grow(g.last[:0], size)[:size]
	clear(g.last)
	for i := range g.records {
		last := &g.last[g.records[i].hash&uint32(size-1)]
		if *last > 0 {
			g.records[*last-1].next = int32(i)
		}
		*last = int32(i) + 1
	}
}
