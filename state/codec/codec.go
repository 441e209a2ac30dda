// Package codec is the compact binary encoding of stored records. One function walks a
// record's fields for both writing and reading, so the two cannot disagree. Reading reuses the
// memory of what it replaces, so a walk must visit every field, or else clear it.
package codec

import (
	"encoding/binary"

	"github.com/doomstop/doomstop/events/versioned"
)

// Binary records fail as those in JSON do.
var (
	ErrDamaged = versioned.ErrDamaged
	ErrNewer   = versioned.ErrNewer
)

// CheckVersion refuses a format that this release cannot read, by name.
func CheckVersion(what string, found, known int) error { return versioned.Check(what, found, known) }

// A Codec writes or reads the fields it is shown. After a failure, what it has read means nothing.
type Codec struct {
	buf     []byte
	at      int // when reading
	reading bool
	err     error
}

// Writer appends to dst.
func Writer(dst []byte) *Codec { return &Codec{buf: dst} }

// Reader reads data.
func Reader(data []byte) *Codec { return &Codec{buf: data, reading: true} }

// Written returns the bytes so far.
func (c *Codec) Written() []byte { return c.buf }

// Rest returns the bytes not yet read, or why reading failed.
func (c *Codec) Rest() ([]byte, error) { return c.buf[c.at:], c.err }

// End reports whether reading succeeded and used every byte.
func (c *Codec) End() error {
	c.Require(c.at == len(c.buf))
	return c.err
}

// Require fails the reading unless ok.
func (c *Codec) Require(ok bool) {
	if !ok && c.reading && c.err == nil {
		c.at, c.err = len(c.buf), ErrDamaged
	}
}

func (c *Codec) take(n int) []byte {
	if n < 0 || n > len(c.buf)-c.at {
		c.Require(false)
		return nil
	}
	c.at += n
	return c.buf[c.at-n : c.at : c.at]
}

// Version comes first in every record. It writes the known version, or returns the one that it reads.
func (c *Codec) Version(what string, known int) int {
	found := known
	Int(c, &found)
	if found != known && c.err == nil {
		c.err = CheckVersion(what, found, known)
	}
	if c.err != nil {
		c.at = len(c.buf)
	}
	return found
}

// Int takes one byte for small values.
func Int[T ~int | ~int64 | ~uint8](c *Codec, v *T) { *v = T(c.number(int64(*v))) }

// number writes and returns n, or else reads one.
func (c *Codec) number(n int64) int64 {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(n))
	} else if c.at < len(c.buf) && c.buf[c.at] < 0x80 {
		n = int64(c.buf[c.at])
		c.at++
	} else {
		c.Ints(&n)
	}
	return n
}

// Ints is Int for each in turn.
func (c *Codec) Ints(values ...*int64) {
	buf := c.buf
	if !c.reading {
		for _, v := range values {
			buf = binary.AppendUvarint(buf, uint64(*v))
		}
		c.buf = buf
		return
	}
	at := c.at
	for _, v := range values {
		var n int64
		for shift := uint(0); ; shift += 7 {
			if uint(at) >= uint(len(buf)) || shift > 63 {
				c.Require(false)
				return
			}
			b := buf[at]
			n, at = n|int64(b&0x7f)<<(shift&63), at+1
			if b < 0x80 {
				break
			}
		}
		*v = n
	}
	c.at = at
}

// Byte is a byte.
func (c *Codec) Byte(v *byte) {
	if !c.reading {
		c.buf = append(c.buf, *v)
	} else if c.at < len(c.buf) {
		*v = c.buf[c.at]
		c.at++
	} else {
		*v = 0
		c.Require(false)
	}
}

// Bools packs up to 8 flags in a byte.
func (c *Codec) Bools(flags ...*bool) {
	var bits byte
	for i := 0; i < len(flags) && !c.reading; i++ {
		if *flags[i] {
			bits |= 1 << i
		}
	}
	c.Byte(&bits)
	for i := 0; i < len(flags) && c.reading; i++ {
		*flags[i] = bits>>i&1 == 1
	}
}

// Hashes take 8 bytes each.
func (c *Codec) Hashes(values ...*uint64) {
	for _, v := range values {
		if !c.reading {
			c.buf = binary.LittleEndian.AppendUint64(c.buf, *v)
		} else if b := c.take(8); b != nil {
			*v = binary.LittleEndian.Uint64(b)
		}
	}
}

// Bytes that are read alias the input.
func (c *Codec) Bytes(v *[]byte) {
	if n := int(c.number(int64(len(*v)))); c.reading {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// Copy is Bytes, but what is read is copied.
func Copy[T ~[]byte](c *Codec, v *T) {
	b := []byte(*v)
	c.Bytes(&b)
	if c.reading {
		*v = append((*v)[:0], b...)
	}
}

// String is its length, then its bytes.
func String[T ~string](c *Codec, v *T) {
	if n := int(c.number(int64(len(*v)))); !c.reading {
		c.buf = append(c.buf, *v...)
	} else if b := c.take(n); string(b) != string(*v) {
		*v = T(b)
	}
}

// List codes the length of a list and returns it, for the caller to walk its items.
func List[T any](c *Codec, list *[]T) []T {
	if n := int(c.number(int64(len(*list)))); c.reading {
		c.Require(n >= 0 && n <= len(c.buf)-c.at)
		if c.err != nil {
			n = 0
		}
		if n > cap(*list) {
			*list = make([]T, n)
		}
		*list = (*list)[:n]
	}
	return *list
}

// Part codes a walk behind its length, so that a reader can also pass over it with Bytes. It reports
// false, and does not call walk, if it reads a part that is empty.
func (c *Codec) Part(walk func()) bool {
	if !c.reading {
		start := len(c.buf)
		c.buf = append(c.buf, 0, 0, 0, 0) // a number may take more bytes than it needs
		walk()
		n := len(c.buf) - start - 4
		copy(c.buf[start:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n >> 21)})
		return true
	}
	n := int(c.number(0))
	c.Require(n >= 0 && n <= len(c.buf)-c.at)
	if n == 0 || c.err != nil {
		return false
	}
	end := c.at + n
	walk()
	c.Require(c.at == end)
	return true
}

// Optional codes whether a pointer is set, and reports it, for the caller to walk the value.
func Optional[T any](c *Codec, p **T) bool {
	set := *p != nil
	c.Bools(&set)
	if c.reading {
		*p = nil
		if set {
			*p = new(T)
		}
	}
	return set
}
