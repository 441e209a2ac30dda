package summaries

import (
	"bytes"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// indexVersion covers a listing and the hashes in it.
const indexVersion = 1

// entryBytes is the size of an Entry in a listing: a few hundredths of the session that it stands for.
const entryBytes = 12

// Entry stands for one session in one part of the changelog. It holds only hashes, so a reader
// must check what it then finds there.
type Entry struct {
	// ID is of the session's id alone, and Session of its whole key. Together they tell sessions apart.
	ID, Session   uint32
	Tenant, KeyID uint16
}

// HashID is an Entry's ID.
func HashID(id string) uint32 { return uint32(xxhash.Sum64String(id)) }

// HashName is an Entry's Tenant or KeyID.
func HashName(name string) uint16 { return uint16(xxhash.Sum64String(name)) }

func (e Entry) identity() uint64 { return uint64(e.ID)<<32 | uint64(e.Session) }

// A listing is one record of the index: the sessions in one part of a checkpoint that has landed.
type listing struct {
	part        int64 // its offset in the changelog
	first, last int64 // those of the checkpoint's first and last part
	entries     []byte
}

func (l *listing) walk(c *codec.Codec) *codec.Codec {
	c.Version("the session index", indexVersion)
	c.Ints(&l.part, &l.first, &l.last)
	codec.Copy(c, &l.entries)
	c.Require(len(l.entries)%entryBytes == 0)
	return c
}

func (l *listing) len() int { return len(l.entries) / entryBytes }

func (l *listing) entry(i int) Entry {
	b := l.entries[i*entryBytes:][:entryBytes]
	return Entry{
		ID:      binary.LittleEndian.Uint32(b),
		Session: binary.LittleEndian.Uint32(b[4:]),
		Tenant:  binary.LittleEndian.Uint16(b[8:]),
		KeyID:   binary.LittleEndian.Uint16(b[10:]),
	}
}

// IndexWriter lists the sessions of one checkpoint as it is written. The zero value is ready.
type IndexWriter struct {
	byPart map[int64][]byte
}

// Add notes that a session, whose key is from session.Key, goes into the part at an offset.
func (w *IndexWriter) Add(part int64, key, keyID []byte) {
	if w.byPart == nil {
		w.byPart = map[int64][]byte{}
	}
	separator := bytes.IndexByte(key, 0xff)
	entries := w.byPart[part]
	if entries == nil {
		entries = make([]byte, 0, len(w.byPart[part-1])*9/8) // parts are alike
	}
	entries = binary.LittleEndian.AppendUint32(entries, uint32(xxhash.Sum64(key[separator+1:])))
	entries = binary.LittleEndian.AppendUint32(entries, uint32(xxhash.Sum64(key)))
	entries = binary.LittleEndian.AppendUint16(entries, uint16(xxhash.Sum64(key[:separator])))
	entries = binary.LittleEndian.AppendUint16(entries, uint16(xxhash.Sum64(keyID)))
	w.byPart[part] = entries
}

// Take returns a record for each part in [from, to), where the checkpoint landed, and begins again.
func (w *IndexWriter) Take(from, to int64) []stream.Record {
	var records []stream.Record
	for part := from; part < to; part++ {
		l := listing{part: part, first: from, last: to - 1, entries: w.byPart[part]}
		records = append(records, stream.Record{Value: l.walk(codec.Writer(nil)).Written()})
	}
	w.byPart = nil
	return records
}
