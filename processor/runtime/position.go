package runtime

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/state/codec"
)

const positionVersion = 2

// position is how far a partition has been folded. Every checkpoint holds one.
type position struct {
	intake.Cursor
	next int64
	last witness
	// published is an offset below which the commands are known to be out. It may lie ahead of next.
	published int64
	// installation is the token of the admin topic's first entry.
	installation string
}

// witness is the last record that was folded. While the input still has it, it is the same log.
type witness struct {
	offset, time int64 // no time: there is none
	hash         uint64
}

func witnessOf(r *stream.Record) witness { return witness{r.Offset, r.Time, xxhash.Sum64(r.Value)} }

func (p *position) walk(c *codec.Codec) *codec.Codec {
	version := c.Version("a checkpoint", positionVersion)
	p.Walk(c)
	c.Ints(&p.next, &p.last.offset, &p.last.time)
	c.Hashes(&p.last.hash)
	codec.String(c, &p.installation)
	if version >= 2 {
		c.Ints(&p.published)
	}
	return c
}

func (p *position) clone() position {
	copied := *p
	copied.Forwarded = slices.Clone(p.Forwarded)
	return copied
}

func (p *position) encode() []byte { return p.walk(codec.Writer(nil)).Written() }

func decodePosition(data []byte) (p position, err error) {
	err = p.walk(codec.Reader(data)).End()
	return p, err
}
