package stream

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

const recordsAt = 61

// stored returns records as a broker would hold them from offset base.
func stored(base int64, codec compress.Compression, records []Record) []byte {
	batch := appendBatch(nil, records, 1)
	binary.BigEndian.PutUint64(batch, uint64(base))
	if codec != 0 {
		compressed := bytes.NewBuffer(slices.Clone(batch[:recordsAt]))
		w := codec.Codec().NewWriter(compressed)
		_, _ = w.Write(batch[recordsAt:])
		w.Close()
		batch = compressed.Bytes()
		batch[batchChecked+1] = byte(codec)
	}
	return seal(batch)
}

func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[batchLengthAt:], uint32(len(batch)-batchFramed))
	binary.BigEndian.PutUint32(batch[batchCRCAt:], checksum(batch))
	return batch
}

func decoded(data []byte, from int64) (*Batch, error) {
	b := &Batch{Next: from, buffers: new(buffers)}
	return b, b.decode(data)
}

func drawLog(t *rapid.T) (batches [][]byte, all []Record) {
	field := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 200))
	for range rapid.IntRange(1, 4).Draw(t, "batches") {
		base := len(all)
		for range rapid.IntRange(1, 5).Draw(t, "records") {
			r := Record{Offset: int64(len(all)), Time: rapid.Int64Range(1, 1<<44).Draw(t, "time"), Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				r.Headers = append(r.Headers, Header{rapid.String().Draw(t, "name"), field.Draw(t, "header")})
			}
			all = append(all, r)
		}
		batches = append(batches, stored(int64(base), compress.Compression(rapid.IntRange(0, 4).Draw(t, "codec")), all[base:]))
	}
	return batches, all
}

func TestBatchesDecodeFromAnyOffsetAndCut(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		batches, all := drawLog(t)
		from := rapid.IntRange(0, len(all)-1).Draw(t, "from")
		partial := batches[0][:rapid.IntRange(0, len(batches[0])-1).Draw(t, "cut")]
		b, err := decoded(append(slices.Concat(batches...), partial...), int64(from))
		if err != nil || !reflect.DeepEqual(b.Records, all[from:]) || b.Next != int64(len(all)) {
			t.Fatalf("got %v, next %d, %v; want %v", b.Records, b.Next, err, all[from:])
		}
	})
}

func TestDamageIsNeverDelivered(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		batches, _ := drawLog(t)
		batch := batches[0]
		batch[rapid.IntRange(batchMagicAt, len(batch)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "bits")
		if b, err := decoded(batch, 0); err == nil || len(b.Records) > 0 {
			t.Fatalf("got %v, %v from a damaged batch", b.Records, err)
		}
		// With a matching checksum it may decode or not, but only forwards.
		b, _ := decoded(seal(batch), 0)
		if !slices.IsSortedFunc(b.Records, func(x, y Record) int { return int(x.Offset - y.Offset) }) {
			t.Fatalf("offsets go back: %v", b.Records)
		}
	})
}

func TestCompactedBatchesAdvance(t *testing.T) {
	emptied := func(base int64) []byte {
		batch := stored(base, 0, make([]Record, 3))[:recordsAt]
		binary.BigEndian.PutUint32(batch[recordsAt-4:], 0)
		return seal(batch)
	}
	if b, err := decoded(slices.Concat(emptied(0), emptied(3)), 1); err != nil || len(b.Records) != 0 || b.Next != 6 {
		t.Fatalf("got %v, next %d, %v; want no records and 6", b.Records, b.Next, err)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	records := slices.Repeat([]Record{{Value: make([]byte, 1<<20)}}, 10)
	records[5].Value = make([]byte, 10*maxInflated)
	data := stored(0, compress.Zstd, records)
	var sizes []int
	for next := int64(0); next < 10; {
		b, err := decoded(data, next)
		if err != nil || b.Next <= next || len(b.buffers.plain) > 2*maxInflated {
			t.Fatalf("from %d: next %d, %d bytes held, %v", next, b.Next, len(b.buffers.plain), err)
		}
		for _, r := range b.Records {
			sizes = append(sizes, (len(r.Value)+100)>>20)
		}
		next = b.Next
	}
	if want := []int{1, 1, 1, 1, 1, maxInflated >> 20, 1, 1, 1, 1}; !slices.Equal(sizes, want) {
		t.Fatalf("got values of %v MiB, want %v", sizes, want)
	}
}

func typicalBatch() []byte {
	r := Record{Key: []byte("session"), Value: []byte(strings.Repeat("x", 500)), Headers: []Header{{"source", []byte("1")}}}
	return stored(0, 0, slices.Repeat([]Record{r}, 100))
}

func redecode(tb testing.TB, b *Batch, data []byte) {
	b.Next, b.Records, b.buffers.headers = 0, b.Records[:0], b.buffers.headers[:0]
	if err := b.decode(data); err != nil {
		tb.Fatal(err)
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	data, b := typicalBatch(), &Batch{buffers: new(buffers)}
	if n := testing.AllocsPerRun(10, func() { redecode(t, b, data) }); n != 0 {
		t.Fatalf("%v allocations per batch", n)
	}
}

func BenchmarkDecode100Records(b *testing.B) {
	data, batch := typicalBatch(), &Batch{buffers: new(buffers)}
	for b.Loop() {
		redecode(b, batch, data)
	}
}

func TestHomeIsJavasPartition(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		key, n := rapid.StringN(1, 40, -1).Draw(t, "key"), rapid.IntRange(1, 1000).Draw(t, "partitions")
		partitions := make([]int, n)
		for p := range partitions {
			partitions[p] = p
		}
		if got, want := Home(key, n), (kafka.Murmur2Balancer{}).Balance(kafka.Message{Key: []byte(key)}, partitions...); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}
