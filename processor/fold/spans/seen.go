package spans

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// An idSet holds the last few thousand of some hashes. It is a list of blocks from old to new, each
// of them sorted, so that it is searched and stored as it is.
type idSet []byte

const (
	// With 48 bits, one new id in 60 billion is taken for one that the set has.
	idBytes    = 6
	idsInBlock = 512
	blockBytes = idBytes * idsInBlock
	keepBlocks = 8
)

// add reports whether the hash is new.
func (s *idSet) add(hash uint64) bool {
	id := binary.LittleEndian.AppendUint64(make([]byte, 0, 8), hash)[:idBytes]
	for block := range slices.Chunk(*s, blockBytes) {
		if _, found := search(block, id); found {
			return false
		}
	}
	if len(*s) >= keepBlocks*blockBytes {
		*s = slices.Delete(*s, 0, blockBytes)
	}
	open := len(*s) - len(*s)%blockBytes
	at, _ := search((*s)[open:], id)
	*s = slices.Insert(*s, open+at, id...)
	return true
}

// search returns the offset at which an id is, or belongs.
func search(block, id []byte) (offset int, found bool) {
	i, found := sort.Find(len(block)/idBytes, func(i int) int {
		return bytes.Compare(id, block[i*idBytes:(i+1)*idBytes])
	})
	return i * idBytes, found
}

func (s *idSet) walk(c *codec.Codec) {
	codec.Copy(c, s)
	c.Require(len(*s)%idBytes == 0)
}

// exports are the latest large exports, and how far each has come. One may have more events than an
// idSet holds. But its events come in order, however often it is sent, so one number tells them all.
type exports []export

type export struct {
	name  uint64
	place int64
}

const keepExports = 128

// admit reports whether an event is past all that have come of its export.
func (x *exports) admit(s *events.Span) bool {
	if s.Export == "" {
		return true
	}
	name := hashOf(s.Export)
	for i := len(*x) - 1; i >= 0; i-- {
		if known := &(*x)[i]; known.name == name {
			isNew := s.Place > known.place
			known.place = max(known.place, s.Place)
			return isNew
		}
	}
	*x = push(*x, export{name: name, place: s.Place}, keepExports)
	return true
}

func (x *exports) walk(c *codec.Codec) {
	for i := range codec.List(c, (*[]export)(x)) {
		c.Hashes(&(*x)[i].name)
		c.Ints(&(*x)[i].place)
	}
}
