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
	if l.value == nil || len(l.stored) == 0 {
		l.value = new(T)
	}
	if len(l.stored) > 0 {
		l.codec = *codec.Reader(l.stored)
		l.value.Walk(&l.codec)
		if l.codec.End() != nil { // the store has checksums, so this is for safety's sake
			l.value = new(T)
		}
	}
	return l.value
}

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
