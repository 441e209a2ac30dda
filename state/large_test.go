package state

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/embedded"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/events/topics"
)

// newOwners returns what restores one changelog onto a new disk.
func newOwners(t *testing.T) func() *Partition {
	broker, err := embedded.Start(embedded.Config{})
	must(t, err)
	t.Cleanup(broker.Close)
	cluster := stream.Open(stream.Config{Brokers: []string{broker.Addr()}})
	t.Cleanup(cluster.Close)
	must(t, topics.Ensure(t.Context(), cluster, topics.Layout{Partitions: 1}))
	return func() *Partition {
		store, err := Open(Options{Dir: "state", FS: vfs.NewMem(), Log: hclog.NewNullLogger()})
		must(t, err)
		p := store.Partition('s', Changelog{Log: cluster, Topic: cluster.Topics.SessionChangelog})
		t.Cleanup(func() {
			p.Close()
			must(t, store.Close())
		})
		_, err = p.Restore(t.Context(), 1<<30)
		must(t, err)
		return p
	}
}

func never(_, _ []byte) bool { return false }

func wantValue(t *testing.T, p *Partition, key string, want []byte) {
	t.Helper()
	got, err := p.Get([]byte(key))
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that begin %.20q, want %d that begin %.20q", key, len(got), got, len(want), want)
	}
}

func TestAValueMayBeLargerThanARecord(t *testing.T) {
	owner := newOwners(t)
	large := bytes.Repeat([]byte("0123456"), 1<<20)
	p := owner()
	p.Put([]byte("before"), []byte("b"))
	p.Put([]byte("large"), large)
	p.Put([]byte("after"), []byte("a"))
	must(t, p.Checkpoint(t.Context(), []byte("position"), 1, never))

	next := owner()
	wantValue(t, next, "before", []byte("b"))
	wantValue(t, next, "large", large)
	wantValue(t, next, "after", []byte("a"))
}

func TestARewriteShrinksValuesInMemoryAndOnDisk(t *testing.T) {
	owner := newOwners(t)
	p := owner()
	p.Put([]byte("saved"), []byte("long ago"))
	must(t, p.Checkpoint(t.Context(), []byte("position"), 1, never))
	must(t, p.Save(0))
	p.Put([]byte("held"), []byte("lately"))
	p.Shrink = func(_, value []byte) []byte { return value[:4] }
	p.Reseed()
	must(t, p.Checkpoint(t.Context(), []byte("position"), 1, never))
	must(t, p.Trim(t.Context()))

	next := owner()
	wantValue(t, next, "saved", []byte("long"))
	wantValue(t, next, "held", []byte("late"))
}

// counted is a record that knows how often it has been stored.
type counted struct{ data []byte }

func (c *counted) Encode(dst []byte) []byte {
	c.data[0]++
	return append(dst, c.data...)
}

func (c *counted) Decode(data []byte) error {
	c.data = append([]byte{0}, data[min(1, len(data)):]...)
	if len(data) > 0 {
		c.data[0] = data[0]
	}
	return nil
}

func TestALargeRecordIsCodedOncePerFlush(t *testing.T) {
	p := newOwners(t)()
	p.Put([]byte("large"), make([]byte, 1<<20))
	cache := NewCache[counted](4)
	for n := range 100 {
		large, err := cache.Edit(p, []byte("large"))
		must(t, err)
		large.data[1]++
		_, err = cache.Edit(p, fmt.Append(nil, "small", n))
		must(t, err)
	}
	cache.Flush(p)
	wantValue(t, p, "large", append([]byte{1, 100}, make([]byte, 1<<20-2)...))
	wantValue(t, p, "small0", []byte{1})
	wantValue(t, p, "small99", []byte{1})
}
