package state

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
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

func checkpoint(t *testing.T, p *Partition) {
	t.Helper()
	c, err := p.Begin([]byte("position"), 1, never)
	must(t, err)
	must(t, c.Write(t.Context(), nil))
	must(t, c.Trim(t.Context()))
	p.Finish(c, 0)
}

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
	checkpoint(t, p)

	next := owner()
	wantValue(t, next, "before", []byte("b"))
	wantValue(t, next, "large", large)
	wantValue(t, next, "after", []byte("a"))
}

func TestARewriteShrinksValuesInMemoryAndOnDisk(t *testing.T) {
	owner := newOwners(t)
	p := owner()
	p.Put([]byte("saved"), []byte("long ago"))
	checkpoint(t, p)
	must(t, p.Save(0))
	p.Put([]byte("held"), []byte("lately"))
	p.Shrink = func(_, value []byte) []byte { return value[:4] }
	p.Reseed()
	checkpoint(t, p)

	next := owner()
	wantValue(t, next, "saved", []byte("long"))
	wantValue(t, next, "held", []byte("late"))
}

func TestARewriteIsSpreadOverCheckpoints(t *testing.T) {
	owner := newOwners(t)
	p := owner()
	value := bytes.Repeat([]byte("v"), 1000)
	put := func(prefix string, keys int) {
		for n := range keys {
			p.Put(fmt.Append(nil, prefix, n), value)
		}
	}
	put("old", 400)
	checkpoint(t, p)
	must(t, p.Save(0))

	p.Limits.RewriteAbove = 10_000
	p.Rewrite()
	put("new", 100)
	var copied int64
	for changed := p.Size().ChangedBytes; changed > 0 || p.RewriteLags(); changed = 0 {
		before := p.rewrite.logBytes
		checkpoint(t, p)
		step := p.rewrite.logBytes - before - int64(changed)
		if step > 21_000 {
			t.Errorf("one checkpoint copied %d bytes", step)
		}
		copied += step
	}
	if copied < 200_000 || copied > 230_000 {
		t.Errorf("%d bytes were copied for 100 kB of changes", copied)
	}
	for p.Rewriting() {
		checkpoint(t, p)
	}
	next := owner()
	for n := range 400 {
		wantValue(t, next, fmt.Sprint("old", n), value)
	}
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

func TestASaveKeepsInMemoryWhatIsInUse(t *testing.T) {
	p := newOwners(t)()
	write := func(prefix string, keys int) {
		for n := range keys {
			p.Put(fmt.Append(nil, prefix, n), []byte(prefix))
		}
	}
	saveAndWant := func(limit, rows int, kept string) {
		t.Helper()
		checkpoint(t, p)
		must(t, p.Save(limit))
		for _, r := range p.table.rows {
			if e := p.table.entry(&r); string(e.value()) != kept {
				t.Fatalf("%s is in memory", e.key())
			}
		}
		if len(p.table.rows) != rows {
			t.Fatalf("%d keys are in memory, want %d", len(p.table.rows), rows)
		}
	}
	write("hot", 10)
	write("cold", 90)
	write("hot", 10)
	saveAndWant(p.Size().Bytes/10, 10, "hot")
	write("hot", 3)
	saveAndWant(1<<30, 3, "hot")
	saveAndWant(1<<30, 0, "")
	wantValue(t, p, "cold89", []byte("cold"))
	wantValue(t, p, "hot0", []byte("hot"))
}
