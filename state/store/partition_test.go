package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/test/seeded"
)

// owners share one changelog.
type owners struct {
	store *Store
	log   changelog.Log
	disks byte
}

func newOwners(t *testing.T) *owners {
	broker, err := embedded.Start(embedded.Config{})
	must(t, err)
	t.Cleanup(broker.Close)
	cluster := stream.Open(stream.Config{Brokers: []string{broker.Addr()}})
	t.Cleanup(cluster.Close)
	must(t, topics.Ensure(t.Context(), cluster, topics.Layout{Partitions: 1}))
	store, err := Open(Options{Dir: "state", FS: vfs.NewMem(), LargeSave: 300, Log: hclog.NewNullLogger()})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return &owners{store: store, log: changelog.Log{Kafka: cluster, Topic: cluster.Topics.SessionChangelog}}
}

// next restores the changelog onto a disk that is as good as new.
func (o *owners) next(t *testing.T) *Partition {
	o.disks++
	p := o.store.Partition(o.disks, o.log)
	t.Cleanup(p.Close)
	p.Limits.MemoryBytes = 1 << 30
	_, err := p.Restore(t.Context())
	must(t, err)
	return p
}

func whole(_, value []byte) []byte { return value }

func checkpoint(t *testing.T, p *Partition, age Age) {
	t.Helper()
	c := p.Begin([]byte("position"), 1, age)
	must(t, c.Write(t.Context()))
	p.Finish(c)
}

func wantValue(t *testing.T, p *Partition, key string, want []byte) {
	t.Helper()
	got, err := p.Get([]byte(key))
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that begin %.20q, want %d that begin %.20q", key, len(got), got, len(want), want)
	}
}

// text is a record whose row is its first two bytes.
type text struct {
	data    []byte
	decodes int
}

func (x *text) Encode(dst []byte) []byte    { return append(dst, x.data...) }
func (x *text) EncodeRow(dst []byte) []byte { return append(dst, x.data[:min(2, len(x.data))]...) }

func (x *text) Decode(data []byte) error {
	if string(data) == "!" {
		return codec.ErrDamaged
	}
	x.data = append(x.data[:0], data...)
	x.decodes++
	return nil
}

func rowOfText(_, value []byte) ([]byte, error) { return value[:min(2, len(value))], nil }

func listRows(t rapid.TB, rows *Rows, from string) (listed []string) {
	defer rows.Close()
	must(t, rows.Each([]byte(from), func(key, row []byte) bool {
		listed = append(listed, fmt.Sprintf("%s=%s", key, row))
		return true
	}))
	return listed
}

// A partition behaves as a map does, through its cache, checkpoints, rewrites and restores. Its rows
// are those of one instant, and its log stays in proportion to its state.
func TestPartitionIsAMap(t *testing.T) {
	o := newOwners(t)
	ctx := t.Context()
	durable := map[string]string{}
	disk := byte(1)
	seeded.Check(t, func(t *rapid.T) {
		disk += byte(rapid.IntRange(0, 1).Draw(t, "new disk"))
		p := o.store.Partition(disk, o.log)
		defer p.Close()
		p.RowOf = rowOfText
		p.Limits = Limits{MemoryBytes: rapid.SampledFrom([]int{0, 1500, 1 << 20}).Draw(t, "memory"), LargeValue: 20, PartBytes: 60, RewriteAbove: 100}
		_, err := p.Restore(ctx)
		must(t, err)
		cache := NewCache[text](p)
		var desk Desk[text]
		want := maps.Clone(durable)
		var writing *Checkpoint
		var taken map[string]string
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			prefix := rapid.SampledFrom([]string{"k", "k1"}).Draw(t, "prefix")
			from := max(prefix, fmt.Sprint("k", rapid.IntRange(0, 15).Draw(t, "from")))
			var wantRows []string
			for _, key := range slices.Sorted(maps.Keys(want)) {
				if value := want[key]; value != "" && strings.HasPrefix(key, prefix) && key >= from {
					wantRows = append(wantRows, fmt.Sprintf("%s=%.2s", key, value))
				}
			}
			rows, err := p.Rows([]byte(prefix))
			must(t, err)

			key := fmt.Sprint("k", rapid.IntRange(0, 15).Draw(t, "key"))
			record, err := cache.Edit(&desk, []byte(key))
			if must(t, err); string(record.data) != want[key] {
				t.Fatalf("%s is %q, want %q", key, record.data, want[key])
			}
			want[key] = rapid.StringMatching(`[a-z]{0,30}|[a-z]{61,200}`).Draw(t, "value")
			record.data = append(record.data[:0], want[key]...)
			cache.Clear(&desk)
			switch {
			case rapid.Bool().Draw(t, "only edit"):
			case writing != nil: // the keys have changed since it began
				must(t, writing.Write(ctx))
				p.Finish(writing)
				durable = taken
				writing = nil
			default:
				writing = p.Begin([]byte("position"), 1, whole)
				taken = maps.Clone(want)
			}
			if got := listRows(t, rows, from); !slices.Equal(got, wantRows) {
				t.Fatalf("the rows are %q, want %q", got, wantRows)
			}
		}
		cache.flush()
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		got := map[string]string{}
		must(t, p.Each(nil, func(key, value []byte) error { got[string(key)] = string(value); return nil }))
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
	if start, end, _ := o.log.Bounds(ctx); end-start > end/4 {
		t.Errorf("the log still has offsets %d to %d", start, end)
	}
}

func TestAValueMayBeLargerThanARecord(t *testing.T) {
	o := newOwners(t)
	large := bytes.Repeat([]byte("0123456"), 1<<20)
	p := o.next(t)
	p.Put([]byte("before"), []byte("b"))
	p.Put([]byte("large"), large)
	p.Put([]byte("after"), []byte("a"))
	checkpoint(t, p, whole)

	next := o.next(t)
	wantValue(t, next, "before", []byte("b"))
	wantValue(t, next, "large", large)
	wantValue(t, next, "after", []byte("a"))
}

func TestARewriteShrinksAndDeletesOldValues(t *testing.T) {
	o := newOwners(t)
	p := o.next(t)
	p.Put([]byte("shrunk"), []byte("long ago"))
	p.Put([]byte("gone"), []byte("old"))
	checkpoint(t, p, whole)
	p.Put([]byte("changed"), []byte("lately"))
	p.Reseed()
	checkpoint(t, p, func(_, value []byte) []byte { return value[:len(value)/8*4] })

	for _, owner := range []*Partition{p, o.next(t)} {
		wantValue(t, owner, "shrunk", []byte("long"))
		wantValue(t, owner, "gone", nil)
		wantValue(t, owner, "changed", []byte("lately"))
	}
}

func TestARewriteIsSpreadOverCheckpoints(t *testing.T) {
	o := newOwners(t)
	p := o.next(t)
	value := bytes.Repeat([]byte("v"), 1000)
	put := func(prefix string, keys int) {
		for n := range keys {
			p.Put(fmt.Append(nil, prefix, n), value)
		}
	}
	put("old", 400)
	checkpoint(t, p, whole)

	p.Limits.RewriteAbove = 10_000
	p.rewrite = &rewrite{floor: p.next}
	put("new", 100)
	checkpoint(t, p, whole)
	if written := p.rewrite.logBytes; written < 300_000 || written > 310_000 {
		t.Errorf("%d bytes were written for 100 kB of changes", written)
	}
	for p.Rewriting() {
		checkpoint(t, p, whole)
	}
	next := o.next(t)
	for n := range 400 {
		wantValue(t, next, fmt.Sprint("old", n), value)
	}
}

func TestALargeRecordStaysDecodedEvenWithNoRoom(t *testing.T) {
	p := newOwners(t).next(t)
	p.Limits.MemoryBytes = 0
	p.Put([]byte("large"), make([]byte, 1<<20))
	cache := NewCache[text](p)
	var desk Desk[text]
	first, err := cache.Edit(&desk, []byte("large"))
	must(t, err)
	for n := range 100 {
		large, err := cache.Edit(&desk, []byte("large"))
		must(t, err)
		if large != first || large.decodes != 1 {
			t.Fatalf("it was decoded again at event %d", n)
		}
		_, err = cache.Edit(&desk, fmt.Append(nil, "small", n))
		must(t, err)
	}
}

func TestAValueThatCannotBeDecodedIsNamed(t *testing.T) {
	p := newOwners(t).next(t)
	p.Put([]byte("hurt"), []byte("!"))
	if _, err := NewCache[text](p).Edit(new(Desk[text]), []byte("hurt")); !errors.Is(err, codec.ErrDamaged) || !strings.Contains(err.Error(), "hurt") {
		t.Errorf("got %v", err)
	}
}
