// Package store owns what the folds remember: each partition's keys, in memory and in Pebble. The
// changelog is the truth and Pebble is a copy, so it has no write-ahead log and may be thrown away.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/state/codec"
)

// storeVersion covers the layout of keys, and the position that each partition keeps.
const storeVersion = 1

// leastCacheBytes covers the memory tables, which Pebble takes from its cache, and the filters and
// indexes of about a million sessions. Each read that lacks them takes five times as long.
const leastCacheBytes = 20 << 20

// ownerKey sorts before every partition's keys.
const ownerKey = "\x00owner"

var (
	// ErrDisk marks a failure of the local store. Retrying does not help.
	ErrDisk = errors.New("the local store failed")
	// ErrCorrupt marks a store that has to be set aside and rebuilt.
	ErrCorrupt = errors.New("the local store is damaged")

	errForeign = errors.New("it belongs to another installation or program")
)

// Options says where a Store lives.
type Options struct {
	Dir string
	// Owner names the installation. A store that another one wrote is set aside.
	Owner string
	FS    vfs.FS // nil is the real disk
	Log   hclog.Logger
	// CacheBytes is the room for the filters and indexes of Pebble's tables.
	CacheBytes int
	// LargeSave is the size from which a checkpoint gets a file of its own.
	LargeSave int
	// Abort ends the process. It gets the failures that Pebble neither returns nor survives.
	Abort func(error)
}

// Store is one Pebble database, shared by every partition of a process.
type Store struct {
	options Options
	db      *pebble.DB
	tables  sstable.WriterOptions
	lock    io.Closer
	flushes rate.Sometimes
}

// Open opens or creates the store. One that is damaged or foreign is renamed, and an empty one
// takes its place. One from a later release is refused.
func Open(options Options) (_ *Store, err error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	options.LargeSave = cmp.Or(options.LargeSave, memTableBytes/4)
	s := &Store{options: options, flushes: rate.Sometimes{Interval: flushEvery}}
	if err := options.FS.MkdirAll(options.FS.PathDir(options.Dir), 0o700); err != nil {
		return nil, s.explain(err)
	}
	// The lock lies outside the directory, so that it also covers the renaming.
	if s.lock, err = options.FS.Lock(options.Dir + ".lock"); errors.Is(err, syscall.ENOSPC) || errors.Is(err, os.ErrPermission) {
		return nil, s.explain(err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock %s; each processor needs a data directory of its own: %w", options.Dir, err)
	}
	if err = s.open(); err != nil && !errors.Is(err, codec.ErrNewer) && !ofTheMachine(err) {
		if err = s.SetAside(err); err == nil {
			return s, nil
		}
	}
	if err != nil {
		s.lock.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

// ofTheMachine reports whether an empty store would fail in the same way.
func ofTheMachine(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && errno != syscall.ENOENT && errno != syscall.ENOTDIR && errno != syscall.EISDIR
}

func (s *Store) open() error {
	options := &pebble.Options{
		FS: s.options.FS, Logger: PebbleLog{s.options.Log, func(err error) { s.options.Abort(s.explain(err)) }},
		DisableWAL: true, FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize: int64(max(leastCacheBytes, s.options.CacheBytes)), MemTableSize: memTableBytes,
		L0CompactionThreshold: 16, L0StopWritesThreshold: 64, LBaseMaxBytes: 512 << 20,
		BytesPerSync: 16 << 20, // a table is synced when it is closed
		EventListener: &pebble.EventListener{
			BackgroundError: s.backgroundError,
			DataCorruption:  func(pebble.DataCorruptionInfo) {}, // the read that met it returns it
		},
	}
	options.Levels[0] = pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), IndexBlockSize: 256 << 10}
	// States are mostly hashes, which do not compress.
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.ReadSamplingMultiplier = -1 // a key that is read is written again soon, so compacting for it is in vain
	options.TargetFileSizes[0] = 32 << 20            // a partition's reader then seldom has to open another
	options.EnsureDefaults()
	if err := s.options.FS.MkdirAll(s.options.Dir, 0o700); err != nil {
		return err
	}
	db, err := pebble.Open(s.options.Dir, options)
	if err != nil {
		return err
	}
	if err := s.claim(db); err != nil {
		db.Close()
		return err
	}
	s.db = db
	s.tables = options.MakeWriterOptions(0, db.TableFormat())
	return nil
}

// claim checks the first key of the store, or writes it if there is none.
func (s *Store) claim(db *pebble.DB) error {
	walk := func(c *codec.Codec, owner *string) *codec.Codec {
		c.Version("the store in "+s.options.Dir, storeVersion)
		codec.String(c, owner)
		return c
	}
	keys, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	defer keys.Close()
	if !keys.First() {
		if err := keys.Error(); err != nil {
			return err
		}
		return db.Set([]byte(ownerKey), walk(codec.Writer(nil), &s.options.Owner).Written(), pebble.NoSync)
	}
	if string(keys.Key()) != ownerKey {
		return errForeign
	}
	var owner string
	if err := walk(codec.Reader(keys.Value()), &owner).End(); err != nil {
		return err
	}
	if owner != s.options.Owner {
		return errForeign
	}
	return nil
}

// SetAside renames the store's directory and opens an empty one. No Partition may be in use.
func (s *Store) SetAside(cause error) error {
	if s.db != nil {
		s.db.Close()
		s.db = nil
	}
	aside := s.options.Dir + ".aside-" + time.Now().UTC().Format("20060102T150405.000000")
	if err := s.options.FS.Rename(s.options.Dir, aside); err != nil {
		return err
	}
	s.options.Log.Warn("the local store was set aside, and is rebuilt from the changelog; you may delete the old one", "old", aside, "cause", cause)
	return s.open()
}

// Close saves the store, so that the next start has little to restore.
func (s *Store) Close() error {
	defer s.lock.Close()
	if s.db == nil {
		return nil
	}
	return s.explain(errors.Join(s.db.Flush(), s.db.Close()))
}

func (s *Store) explain(err error) error {
	switch {
	case err == nil || errors.Is(err, codec.ErrNewer):
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w: the disk that holds %s is full. Nothing is lost, since the changelog has it all: "+
			"free some space or give another --data-dir, and start again (%w)", ErrDisk, s.options.Dir, err)
	case pebble.IsCorruptionError(err), errors.Is(err, os.ErrNotExist), errors.Is(err, codec.ErrDamaged):
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return fmt.Errorf("%w in %s: %w", ErrDisk, s.options.Dir, err)
}

// backgroundError ends the process if the disk is full, read-only or failing. Pebble would retry for ever, and block writes.
func (s *Store) backgroundError(err error) {
	if ofTheMachine(err) {
		s.options.Abort(s.explain(err))
		return
	}
	s.options.Log.Error("the local store has trouble", "error", err)
}
