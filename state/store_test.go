package state

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/test/seeded"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnusableStoresAreSetAsideAndNewerOnesRefused(t *testing.T) {
	edit := func(key, value string) func(string) error {
		return func(dir string) error {
			db, err := pebble.Open(dir, &pebble.Options{Logger: PebbleLog{Log: hclog.NewNullLogger()}})
			if err != nil {
				return err
			}
			return errors.Join(db.Set([]byte(key), []byte(value), nil), db.Close())
		}
	}
	garble := func(pattern string) func(string) error {
		return func(dir string) (err error) {
			files, _ := filepath.Glob(filepath.Join(dir, pattern))
			for _, file := range files {
				err = errors.Join(err, os.WriteFile(file, []byte(strings.Repeat("garbage ", 100)), 0o600))
			}
			return err
		}
	}
	for name, harm := range map[string]func(string) error{
		"whole": func(string) error { return nil }, "newer": edit(ownerKey, "\x02"),
		"another installation's": edit(ownerKey, "\x01\x01b"), "another program's": edit("\x00", "x"),
		"damaged manifest": garble("MANIFEST*"), "damaged tables": garble("*.sst"), "damaged options": garble("OPTIONS*"),
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{Dir: filepath.Join(t.TempDir(), "state"), Owner: "a", Log: hclog.NewNullLogger()}
			s, err := Open(options)
			must(t, err)
			if _, err := Open(options); err == nil || !strings.Contains(err.Error(), "a data directory of its own") {
				t.Errorf("opened twice: %v", err)
			}
			must(t, s.Close())
			must(t, harm(options.Dir))
			if s, err = Open(options); name != "newer" {
				must(t, err)
				must(t, s.Close())
			} else if !errors.Is(err, codec.ErrNewer) || !strings.Contains(err.Error(), "format version 2") {
				t.Errorf("got %v", err)
			}
			if aside, _ := filepath.Glob(options.Dir + ".aside-*"); (len(aside) == 0) != (name == "whole" || name == "newer") {
				t.Errorf("set aside: %v", aside)
			}
		})
	}
}

// A partition behaves as a map does, through checkpoints, saves, rewrites and restores, and its log
// stays in proportion to its state.
func TestPartitionIsAMap(t *testing.T) {
	broker, err := embedded.Start(embedded.Config{})
	must(t, err)
	defer broker.Close()
	store, err := Open(Options{Dir: filepath.Join(t.TempDir(), "state"), Log: hclog.NewNullLogger()})
	must(t, err)
	defer store.Close()
	ctx, cluster := t.Context(), stream.Open(stream.Config{Brokers: []string{broker.Addr()}})
	defer cluster.Close()
	must(t, topics.Ensure(ctx, cluster, topics.Layout{Partitions: 1}))
	changelog := Changelog{cluster, cluster.Topics.SessionChangelog, 0}

	durable, disk := map[string]string{}, byte('a')
	seeded.Check(t, func(t *rapid.T) {
		disk += byte(rapid.IntRange(0, 1).Draw(t, "new disk"))
		p := store.Partition(max(disk, 1), changelog)
		defer p.Close()
		p.Limits = Limits{PartBytes: 60, RewriteAbove: 100}
		limit := rapid.SampledFrom([]int{0, 500, 1 << 20})
		_, err := p.Restore(ctx, limit.Draw(t, "limit"))
		must(t, err)
		want := maps.Clone(durable)
		var writing *Checkpoint
		var taken map[string]string
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			key := fmt.Sprint("k", rapid.IntRange(0, 15).Draw(t, "key"))
			got, err := p.Get([]byte(key))
			if must(t, err); string(got) != want[key] {
				t.Fatalf("%s is %q, want %q", key, got, want[key])
			}
			want[key] = rapid.StringMatching(`[a-z]{0,30}|[a-z]{61,200}`).Draw(t, "value")
			p.Put([]byte(key), []byte(want[key]))
			switch action := rapid.IntRange(0, 4).Draw(t, "action"); {
			case action == 0:
			case writing != nil: // the keys have changed since it began
				must(t, writing.Write(ctx, nil))
				must(t, writing.Trim(ctx))
				must(t, writing.Save())
				p.Finish(writing, limit.Draw(t, "limit"))
				durable = taken
				writing = nil
			case action == 1:
				writing = p.Repeat([]byte("position"))
				taken = durable
			default:
				writing, err = p.Begin([]byte("position"), 1, never)
				must(t, err)
				taken = maps.Clone(want)
				if action == 2 {
					writing.PlanSave()
				}
			}
		}
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		got := map[string]string{}
		must(t, p.Each(nil, func(key, value []byte) error { got[string(key)] = string(value); return nil }))
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
	if start, end, _ := cluster.Bounds(ctx, changelog.Topic, 0); end-start > end/4 {
		t.Errorf("the log still has offsets %d to %d", start, end)
	}
}
