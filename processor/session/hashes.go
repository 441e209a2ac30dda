package session

import (
	"bytes"
	"encoding/binary"
)

// hashes is a first-in-first-out table of 64-bit hashes. It is kept as it is stored, since it is
// most of a session, and a session is decoded for nearly every event.
type hashes []byte

func (h hashes) len() int { return len(h) / 8 }

func (h hashes) first() uint64 { return binary.LittleEndian.Uint64(h) }

func (h hashes) has(hash uint64) bool { return h.index(hash) >= 0 }

func (h hashes) index(hash uint64) int {
	for from := 0; ; {
		i := bytes.IndexByte(h[from:], byte(hash))
		if i < 0 {
			return -1
		}
		if i = (from + i) &^ 7; binary.LittleEndian.Uint64(h[i:]) == hash {
			return i / 8
		}
		from = i + 8
	}
}

// push adds to a table of at most limit entries.
func (h *hashes) push(hash uint64, limit int) {
	if h.len() >= limit {
		*h = (*h)[:copy(*h, (*h)[len(*h)-8*(limit-1):])]
	}
	*h = binary.LittleEndian.AppendUint64(*h, hash)
}
