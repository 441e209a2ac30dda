package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/state/codec"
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
