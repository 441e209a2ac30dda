package stream

import (
	"encoding/binary"
	"hash/crc32"
)

// MaxBatchBytes is the largest batch that a topic must take: a 1 MiB event with room to spare.
const MaxBatchBytes = 2 << 20

// Header is a record's named attachment.
type Header struct {
	Key   string
	Value []byte
}

// Record is one Kafka record. A nil Key or Value is null, which is not the same as empty.
type Record struct {
	Offset  int64
	Time    int64 // Unix ms; the append time where the topic has it. 0 on write means now
	Key     []byte
	Value   []byte
	Headers []Header
}

// Header returns the value of the first header named key, or nil.
func (r *Record) Header(key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// size is at least what r adds to a batch.
func (r *Record) size() int {
	n := 32 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += 10 + len(h.Key) + len(h.Value)
	}
	return n
}

// The layout of a record batch in message format 2.
const (
	batchLengthAt = 8
	batchFramed   = 12 // the length counts from here
	batchMagicAt  = 16
	batchCRCAt    = 17
	batchChecked  = 21 // the checksum covers everything from here

	codecMask         = 0x07
	flagAppendTime    = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
)

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[batchChecked:], crc32.MakeTable(crc32.Castagnoli))
}

// appendBatch appends records, of which there is at least one, as one uncompressed batch.
func appendBatch(b []byte, records []Record, now int64) []byte {
	timeOf := func(r *Record) int64 {
		if r.Time == 0 {
			return now
		}
		return r.Time
	}
	first := timeOf(&records[0])
	latest := first
	for i := range records {
		latest = max(latest, timeOf(&records[i]))
	}

	start := len(b)
	b = appendInt32(appendInt64(b, 0), 0) // base offset, length
	b = append(appendInt32(b, -1), 2)     // leader epoch, magic
	b = appendInt16(appendInt32(b, 0), 0) // checksum, attributes
	b = appendInt32(b, int32(len(records)-1))
	b = appendInt64(appendInt64(b, first), latest)
	b = appendInt32(appendInt16(appendInt64(b, -1), -1), -1) // no producer id, epoch or sequence
	b = appendInt32(b, int32(len(records)))
	for i := range records {
		b = appendRecord(b, &records[i], timeOf(&records[i])-first, int64(i))
	}
	batch := b[start:]
	binary.BigEndian.PutUint32(batch[batchLengthAt:], uint32(len(batch)-batchFramed))
	binary.BigEndian.PutUint32(batch[batchCRCAt:], checksum(batch))
	return b
}

func appendRecord(b []byte, r *Record, timeDelta, offsetDelta int64) []byte {
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + varintSize(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	b = append(binary.AppendVarint(b, int64(size)), 0)
	b = binary.AppendVarint(binary.AppendVarint(b, timeDelta), offsetDelta)
	b = appendField(appendField(b, r.Key), r.Value)
	b = binary.AppendVarint(b, int64(len(r.Headers)))
	for _, h := range r.Headers {
		b = append(binary.AppendVarint(b, int64(len(h.Key))), h.Key...)
		b = appendField(b, h.Value)
	}
	return b
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(v int64) int {
	var b [binary.MaxVarintLen64]byte
	return binary.PutVarint(b[:], v)
}
