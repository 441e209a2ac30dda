package stream

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/segmentio/kafka-go/compress"
)

// maxInflated bounds decompression. A fetch ends early, if need be inside a batch, once it has
// inflated this much. A compressed record that is larger by itself is cut to this size and loses
// its headers: it is far past every reader's limit, and must not block its partition.
const maxInflated = 4 << 20

// Batch is the result of a Fetch. The zero value is ready to use. Do not copy one.
type Batch struct {
	Records []Record // valid until the next Fetch into this Batch
	Next    int64    // the offset to fetch next, past markers and aborted records
	End     int64    // the partition's last stable offset
	// Withheld counts the records after End. An open transaction keeps them from every reader.
	Withheld int64

	// Follow sets these two. Anew means that the offsets of earlier batches were another topic's.
	Topic TopicID
	Anew  bool

	// Bytes, if it is more than usual, is about the most that a Fetch returns.
	Bytes int

	compressed bool  // the last fetch was
	leader     int32 // that served it
	buffers    *buffers
	pool       *sync.Pool // that they came from
	keys       []string   // header keys seen before, so that a record allocates none
}

type abortedTransaction struct{ producer, first int64 }

// batchHeader is what the records of one batch share.
type batchHeader struct {
	base, last            int64
	firstTime, latestTime int64
	producer              int64
	attributes            int16
	count                 int32
}

// decode appends the committed records at or after b.Next and advances it.
func (b *Batch) decode(data []byte) error {
	// The broker may cut the last batch short; the next fetch begins with it.
	for len(data) > batchMagicAt && len(b.buffers.plain) < max(maxInflated, b.Bytes) {
		size := batchFramed + int64(binary.BigEndian.Uint32(data[batchLengthAt:]))
		if size > int64(len(data)) {
			break
		}
		if magic := data[batchMagicAt]; magic != 2 {
			return fmt.Errorf("the batch at offset %d has message format %d, and only format 2 (Kafka 0.11 and later) is read", b.Next, magic)
		}
		batch := data[:size]
		data = data[size:]
		if size < batchChecked || binary.BigEndian.Uint32(batch[batchCRCAt:]) != checksum(batch) {
			return fmt.Errorf("the batch at offset %d is damaged: its checksum does not match", b.Next)
		}
		if err := b.decodeBatch(batch); err != nil {
			return fmt.Errorf("the batch at offset %d is damaged: %w", b.Next, err)
		}
	}
	return nil
}

func (b *Batch) decodeBatch(batch []byte) error {
	d := decoder{rest: batch[batchChecked:]}
	h := batchHeader{base: int64(binary.BigEndian.Uint64(batch)), attributes: d.int16()}
	h.last = h.base + int64(d.int32())
	h.firstTime, h.latestTime, h.producer = d.int64(), d.int64(), d.int64()
	d.take(6) // producer epoch and sequence
	h.count = d.int32()
	if d.failed {
		return errMalformed
	}

	begun := func(t abortedTransaction) bool { return t.producer == h.producer && t.first <= h.last }
	switch {
	case h.attributes&flagControl != 0:
		// A marker of either kind ends whatever transaction its producer had open.
		b.buffers.aborted = slices.DeleteFunc(b.buffers.aborted, begun)
	case h.attributes&flagTransactional != 0 && slices.ContainsFunc(b.buffers.aborted, begun):
	case h.attributes&codecMask != 0:
		if whole, err := b.inflate(&h, d.rest); err != nil || !whole {
			return err
		}
	default:
		for range h.count {
			if !b.decodeRecord(&h, d.take(d.varint()), false) {
				return errMalformed
			}
		}
	}
	// Compaction may have removed the batch's last records, or all of them.
	b.Next = max(b.Next, h.last+1)
	return nil
}

// inflate decodes a compressed batch record by record, and reports whether it got to the end.
func (b *Batch) inflate(h *batchHeader, compressed []byte) (whole bool, err error) {
	codec := compress.Compression(h.attributes & codecMask).Codec()
	if codec == nil {
		return false, fmt.Errorf("unknown compression codec %d", h.attributes&codecMask)
	}
	source := codec.NewReader(bytes.NewReader(compressed))
	defer source.Close()
	r := bufio.NewReader(source)
	for range h.count {
		used := len(b.buffers.plain)
		if used >= max(maxInflated, b.Bytes) {
			return false, nil
		}
		size, err := binary.ReadVarint(r)
		if err != nil {
			return false, err
		}
		if size < 0 {
			return false, errMalformed
		}
		keep := int(min(size, maxInflated))
		// If this moves the buffer, earlier records keep the old one alive.
		b.buffers.plain = slices.Grow(b.buffers.plain, keep)
		body := b.buffers.plain[used : used+keep]
		if _, err := io.ReadFull(r, body); err != nil {
			return false, err
		}
		if _, err := r.Discard(int(size) - keep); err != nil {
			return false, err
		}
		before := b.Next
		if !b.decodeRecord(h, body, size > maxInflated) {
			return false, errMalformed
		}
		if b.Next != before {
			b.buffers.plain = b.buffers.plain[:used+keep]
		}
	}
	return true, nil
}

// decodeRecord appends the record in body unless it lies before b.Next. If cut, body is only its start.
func (b *Batch) decodeRecord(h *batchHeader, body []byte, cut bool) (ok bool) {
	d := decoder{rest: body}
	field := func() []byte {
		n := d.varint()
		if cut {
			n = min(n, int64(len(d.rest)))
		}
		if n == -1 {
			return nil
		}
		return d.take(n)
	}
	d.take(1) // attributes
	r := Record{Time: h.firstTime + d.varint(), Offset: h.base + d.varint()}
	if r.Offset < b.Next {
		return !d.failed
	}
	if h.attributes&flagAppendTime != 0 {
		r.Time = h.latestTime
	}
	r.Key, r.Value = field(), field()
	if !cut {
		headers := b.buffers.headers
		for n := d.varint(); n > 0 && !d.failed; n-- {
			headers = append(headers, Header{Key: b.intern(field()), Value: field()})
		}
		if d.failed {
			return false
		}
		if len(headers) > len(b.buffers.headers) {
			r.Headers = slices.Clip(headers[len(b.buffers.headers):])
			b.buffers.headers = headers
		}
	}
	b.Records = append(b.Records, r)
	b.Next = r.Offset + 1
	return true
}

func (b *Batch) intern(key []byte) string {
	for _, known := range b.keys {
		if known == string(key) {
			return known
		}
	}
	s := string(key)
	if len(b.keys) < 16 && len(s) <= 64 {
		b.keys = append(b.keys, s)
	}
	return s
}
