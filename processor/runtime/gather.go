package runtime

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// gathered holds a batch's records so that they can be folded session by session. Sessions share
// nothing, so that changes no result, and each is then decoded and encoded once for all its events.
// That makes catching up a quarter cheaper.
type gathered struct {
	records []gatheredRecord
	order   []uint64 // for each record, a hash of its session's id, and below that its place
	warmed  byte     // keeps the compiler from dropping the reads of warm
}

type gatheredRecord struct {
	*stream.Record
	clock int64
}

var gatherSeed = maphash.MakeSeed()

func (g *gathered) add(r *stream.Record, sessionID []byte, clock int64) {
	g.order = append(g.order, maphash.Bytes(gatherSeed, sessionID)<<32|uint64(len(g.records)))
	g.records = append(g.records, gatheredRecord{Record: r, clock: clock})
}

// take yields each record with its clock, and forgets them all. Those of one session come in order.
func (g *gathered) take() iter.Seq2[*stream.Record, int64] {
	return func(yield func(*stream.Record, int64) bool) {
		slices.Sort(g.order)
		for i, key := range g.order {
			if i%warmedAtOnce == 0 {
				g.warm(g.order[i:min(i+warmedAtOnce, len(g.order))])
			}
			if next := g.records[uint32(key)]; !yield(next.Record, next.clock) {
				break
			}
		}
		clear(g.records)
		g.records = g.records[:0]
		g.order = g.order[:0]
	}
}

const warmedAtOnce = 32

// warm brings some records into the processor's cache. They lie all over a large batch, and memory
// serves many reads at once in the time that it takes for one.
func (g *gathered) warm(keys []uint64) {
	const cacheLine, most = 64, 512
	var sum byte
	for _, key := range keys {
		sum += byte(len(g.records[uint32(key)].Value))
	}
	for _, key := range keys {
		value := g.records[uint32(key)].Value
		for at := 0; at < min(len(value), most); at += cacheLine {
			sum += value[at]
		}
	}
	g.warmed = sum
}
