package session

import "github.com/doomstop/doomstop/state/codec"

// lazy is a part of a session that stays encoded until an event needs it.
type lazy[T any, P interface {
	*T
	Walk(*codec.Codec)
}] struct {
	stored []byte // empty for a new value
	open   bool   // value has been decoded from stored, and may have changed since
	value  P
	codec  codec.Codec // kept here, or each use would allocate one
}

// get returns the value, to read or change.
func (l *lazy[T, P]) get() P {
	if l.open {
		return l.value
	}
	l.open = true
	if l.value == nil {
		l.value = new(T)
	} else if len(l.stored) == 0 {
		l.read(zeros[:])
	}
	if len(l.stored) > 0 {
		l.read(l.stored)
		if l.codec.End() != nil { // the store has checksums, so this is for safety's sake
			l.value = new(T)
		}
	}
	return l.value
}

// zeros begins with the stored form of any new value. Reading that clears one, and keeps its room.
var zeros [128]byte

func (l *lazy[T, P]) read(data []byte) {
	l.codec = *codec.Reader(data)
	l.value.Walk(&l.codec)
}

// emptied returns a new value that has this one's room.
func (l *lazy[T, P]) emptied() lazy[T, P] { return lazy[T, P]{stored: l.stored[:0], value: l.value} }

// walk codes the value as bytes. The decoded one is kept for its room.
func (l *lazy[T, P]) walk(c *codec.Codec) {
	if l.open {
		l.codec = *codec.Writer(l.stored[:0])
		l.value.Walk(&l.codec)
		l.stored = l.codec.Written()
		l.open = false
	}
	codec.Copy(c, &l.stored)
}
