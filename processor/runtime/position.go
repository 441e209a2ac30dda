package runtime

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/state/codec"
)

const positionVersion = 3

// position is how far a partition has been folded. Every checkpoint holds one.
type position struct {
	intake.Cursor
	next int64
	last lastRecord
	// installation is the token of the admin topic's first entry.
	installation string
	// losses counts those that an operator has accepted. After one, the input may fold differently.
	losses int64
	// published is how far version 2 had sent its commands. Today the committed offset says that.
	published int64
	topics    []knownTopic
}

// lastRecord identifies the last record that was folded. While the input still has it, it is the same log.
type lastRecord struct {
	offset, time int64 // no time: there is none
	hash         uint64
}

func lastRecordOf(r *stream.Record) lastRecord {
	return lastRecord{offset: r.Offset, time: r.Time, hash: xxhash.Sum64(r.Value)}
}

// history is equal for two owners that make the same outputs from each offset.
func (p *position) history() string { return fmt.Sprintf("%s/%d", p.installation, p.losses) }

func (p *position) walk(c *codec.Codec) *codec.Codec {
	version := c.Version("a checkpoint", positionVersion)
	p.Walk(c)
	c.Ints(&p.next, &p.last.offset, &p.last.time)
	c.Hashes(&p.last.hash)
	codec.String(c, &p.installation)
	switch version {
	case 2:
		c.Ints(&p.published)
	case 3:
		c.Ints(&p.losses)
		for i := range codec.List(c, &p.topics) {
			topic := &p.topics[i]
			codec.String(c, &topic.name)
			codec.String(c, &topic.id)
			c.Ints(&topic.lostAt)
		}
	}
	return c
}

func (p *position) encode() []byte { return p.walk(codec.Writer(nil)).Written() }

func decodePosition(data []byte) (p position, err error) {
	err = p.walk(codec.Reader(data)).End()
	return p, err
}
