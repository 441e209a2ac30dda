// Package codec is the compact binary encoding of stored records. One function walks a
// record's fields for both writing and reading, so the two cannot disagree.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	// ErrDamaged marks bytes that no release wrote.
	ErrDamaged = errors.New("damaged record")
	// ErrNewer marks a record written by a later release.
	ErrNewer = errors.New("run the release that wrote it, or a later one")
)

// CheckVersion refuses a format that this release cannot read, by name.
func CheckVersion(what string, found, known int) error {
	switch {
	case found > known:
		return fmt.Errorf("%s has format version %d and this release reads up to %d: %w", what, found, known, ErrNewer)
	case found < 1:
		return fmt.Errorf("%s has no format version: %w", what, ErrDamaged)
	}
	return nil
}

// A Codec writes or reads the fields it is shown. After a failure it reads zeros.
type Codec struct {
	buf     []byte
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
func (c *Codec) Rest() ([]byte, error) { return c.buf, c.err }

// End reports whether reading succeeded and used every byte.
func (c *Codec) End() error {
	c.Require(len(c.buf) == 0)
	return c.err
}

// Require fails the reading unless ok.
func (c *Codec) Require(ok bool) {
	if !ok && c.reading && c.err == nil {
		c.buf, c.err = nil, ErrDamaged
	}
}

func (c *Codec) take(n int) []byte {
	if c.Require(n >= 0 && n <= len(c.buf)); c.err != nil {
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

// Version comes first in every record.
func (c *Codec) Version(what string, known int) {
	found := known
	if Int(c, &found); c.err == nil {
		if c.err = CheckVersion(what, found, known); c.err != nil {
			c.buf = nil
		}
	}
}

// Int takes one byte for small values.
func Int[T ~int | ~int64 | ~uint8](c *Codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	n, size := binary.Uvarint(c.buf)
	c.Require(size > 0)
	*v, c.buf = T(n), c.buf[max(size, 0):]
}

// Ints is Int for each in turn.
func (c *Codec) Ints(values ...*int64) {
	for _, v := range values {
		Int(c, v)
	}
}

// Bools packs up to 8 flags in a byte.
func (c *Codec) Bools(flags ...*bool) {
	var bits uint8
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	Int(c, &bits)
	for i, flag := range flags {
		*flag = bits>>i&1 == 1
	}
}

// Hash takes 8 bytes.
func (c *Codec) Hash(v *uint64) {
	if !c.reading {
		c.buf = binary.LittleEndian.AppendUint64(c.buf, *v)
	} else if b := c.take(8); b != nil {
		*v = binary.LittleEndian.Uint64(b)
	}
}

// Hashes is a list of Hash.
func (c *Codec) Hashes(list *[]uint64) {
	values := List(c, list)
	for i := range values {
		c.Hash(&values[i])
	}
}

// Bytes that are read alias the input.
func (c *Codec) Bytes(v *[]byte) {
	n := len(*v)
	if Int(c, &n); c.reading {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// String is its length, then its bytes.
func String[T ~string](c *Codec, v *T) {
	n := len(*v)
	if Int(c, &n); c.reading {
		*v = T(c.take(n))
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// List codes the length of a list and returns it, for the caller to walk its items.
func List[T any](c *Codec, list *[]T) []T {
	n := len(*list)
	if Int(c, &n); c.reading {
		*list = nil
		if c.Require(n >= 0 && n <= len(c.buf)); n > 0 && c.err == nil {
			*list = make([]T, n)
		}
	}
	return *list
}

// Optional codes whether a pointer is set, and reports it, for the caller to walk the value.
func Optional[T any](c *Codec, p **T) bool {
	set := *p != nil
	if c.Bools(&set); c.reading && set {
		*p = new(T)
	}
	return set
}
