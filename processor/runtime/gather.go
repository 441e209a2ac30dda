package runtime

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// gathered holds records so that they can be folded session by session. Sessions share nothing, so
// that changes no result, and a session is then decoded and encoded once for all its events.
type gathered struct {
	seed    maphash.Seed
	records []gatheredRecord
	starts  []int32 // of each bucket of hashes in order
	order   []int32 // places in records
	warmed  byte    // keeps the compiler from dropping warm's reads
}

type gatheredRecord struct {
	*stream.Record
	clock int64
	hash  uint32 // of its session's id
}

func newGathered() *gathered { return &gathered{seed: maphash.MakeSeed()} }

func (g *gathered) add(r *stream.Record, sessionID []byte, clock int64) {
	g.records = append(g.records, gatheredRecord{Record: r, clock: clock, hash: uint32(maphash.Bytes(g.seed, sessionID))})
}

// bySession yields each record with its clock. Those of one session come in order.
func (g *gathered) bySession() iter.Seq2[*stream.Record, int64] {
	return func(yield func(*stream.Record, int64) bool) {
		g.sort()
		for some := range slices.Chunk(g.order, 32) {
			g.warm(some)
			for _, i := range some {
				if !yield(g.records[i].Record, g.records[i].clock) {
					return
				}
			}
		}
	}
}

func (g *gathered) clear() {
	clear(g.records)
	g.records = g.records[:0]
}

// sort is a counting sort by hash, which is stable. Two sessions may share a bucket, which does no harm.
func (g *gathered) sort() {
	buckets := 1 << bits.Len(uint(len(g.records)))
	mask := uint32(buckets - 1)
	g.starts = slices.Grow(g.starts[:0], buckets+1)[:buckets+1]
	clear(g.starts)
	for i := range g.records {
		g.starts[g.records[i].hash&mask+1]++
	}
	for bucket := range buckets {
		g.starts[bucket+1] += g.starts[bucket]
	}
	g.order = slices.Grow(g.order[:0], len(g.records))[:len(g.records)]
	for i := range g.records {
		start := &g.starts[g.records[i].hash&mask]
		g.order[*start] = int32(i)
		*start++
	}
}

// warm brings some records into the processor's cache. They lie all over a large batch, and memory
// serves many reads at once in the time that it takes for one.
func (g *gathered) warm(places []int32) {
	const cacheLine, most = 64, 512
	var sum byte
	for _, i := range places {
		sum += byte(g.records[i].Offset) + byte(len(g.records[i].Value))
	}
	for _, i := range places {
		value := g.records[i].Value
		for at := 0; at < min(len(value), most); at += cacheLine {
			sum += value[at]
		}
	}
	g.warmed = sum
}
