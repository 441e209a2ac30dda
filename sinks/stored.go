package sinks

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// StoreTag begins the keys under which an outbox keeps its parcels in a fold's store.
const StoreTag = '>'

const parcelVersion = 1

// Store is the state of a partition, which each checkpoint saves.
type Store interface {
	Get(key []byte) (value []byte, err error)
	// Put with an empty value deletes the key.
	Put(key, value []byte)
	Each(prefix []byte, fn func(key, value []byte) error) error
}

// Save puts the records that Kafka has not acknowledged in the store. A checkpoint can then be taken
// without them, so a topic that is down for long takes room on disk, and none in memory.
func (o *Outbox) Save() {
	o.Mark()
	for _, l := range o.lanes {
		for i := len(l.parcels) - 1; i >= 0 && !l.parcels[i].stored; i-- {
			p := l.parcels[i]
			o.Store.Put(l.key(p), walkRecords(codec.Writer(nil), &p.records).Written())
			p.stored = true
			p.records = nil
			o.bytes -= p.bytes
			p.bytes = 0
		}
	}
}

// Restore follows Close, and takes up the records that the store holds.
func (o *Outbox) Restore() error {
	err := o.Store.Each([]byte{StoreTag}, func(key, _ []byte) error {
		if len(key) <= topicAt {
			return fmt.Errorf("the key of some unsent records: %w", codec.ErrDamaged)
		}
		p := &parcel{number: Mark(binary.BigEndian.Uint64(key[numberAt:])), stored: true}
		l := o.lane(string(key[topicAt:]), int(binary.BigEndian.Uint32(key[partitionAt:])))
		l.parcels = append(l.parcels, p)
		o.next = max(o.next, p.number+1)
		return nil
	})
	// The store gives its keys in no order.
	slices.SortFunc(o.lanes, func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	for _, l := range o.lanes {
		slices.SortFunc(l.parcels, func(a, b *parcel) int { return cmp.Compare(a.number, b.number) })
	}
	o.Mark()
	return err
}

// The layout of a parcel's key.
const (
	numberAt    = 1
	partitionAt = numberAt + 8
	topicAt     = partitionAt + 4
)

func (l *lane) key(p *parcel) []byte {
	key := binary.BigEndian.AppendUint64([]byte{StoreTag}, uint64(p.number))
	key = binary.BigEndian.AppendUint32(key, uint32(l.partition))
	return append(key, l.topic...)
}

func (o *Outbox) load(l *lane, p *parcel) error {
	value, err := o.Store.Get(l.key(p))
	if err != nil {
		return err
	}
	if err := walkRecords(codec.Reader(value), &p.records).End(); err != nil {
		return fmt.Errorf("unsent records for %s: %w", l.topic, err)
	}
	return nil
}

func walkRecords(c *codec.Codec, records *[]stream.Record) *codec.Codec {
	c.Version("a parcel of unsent records", parcelVersion)
	for i := range codec.List(c, records) {
		r := &(*records)[i]
		c.Ints(&r.Time)
		walkNullable(c, &r.Key)
		walkNullable(c, &r.Value)
		for j := range codec.List(c, &r.Headers) {
			codec.String(c, &r.Headers[j].Key)
			walkNullable(c, &r.Headers[j].Value)
		}
	}
	return c
}

// walkNullable tells null from empty, since only a null value deletes a key of a compacted topic.
func walkNullable(c *codec.Codec, field *[]byte) {
	present := *field != nil
	c.Bools(&present)
	if !present {
		return
	}
	data := *field
	codec.Copy(c, &data)
	if *field == nil { // it is being read; one that is being written may be on its way to Kafka
		*field = append([]byte{}, data...)
	}
}
