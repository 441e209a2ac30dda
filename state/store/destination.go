package store

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	memTableBytes = 2 << 20
	// flushEvery bounds what a crash takes from the copy on disk, since Pebble keeps no log of its own here.
	flushEvery = time.Minute
)

// newDestination chooses by size. A file for each small checkpoint would keep Pebble compacting for
// ever, and a large one in its memory table would crowd out its cache.
func (s *Store) newDestination(prefix []byte, size int) (destination, error) {
	if size < s.options.LargeSave {
		return inBatch{store: s, batch: s.db.NewBatch()}, nil
	}
	// A file that a crash leaves is replaced by the partition's next.
	path := s.options.FS.PathJoin(s.options.Dir, fmt.Sprintf("saving-%x", prefix))
	file, err := s.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return inFile{store: s, path: path, table: sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.tables)}, nil
}

type inBatch struct {
	store *Store
	batch *pebble.Batch
}

func (b inBatch) set(key, value []byte) error {
	if len(value) == 0 {
		return b.batch.Delete(key, nil)
	}
	return b.batch.Set(key, value, nil)
}

func (b inBatch) end(keep bool) (err error) {
	defer b.batch.Close()
	if !keep {
		return nil
	}
	if err := b.batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	b.store.flushes.Do(func() { _, err = b.store.db.AsyncFlush() })
	return err
}

type inFile struct {
	store *Store
	path  string
	table *sstable.Writer
}

func (f inFile) set(key, value []byte) error {
	if len(value) == 0 {
		return f.table.Delete(key)
	}
	return f.table.Set(key, value)
}

func (f inFile) end(keep bool) error {
	if err := f.table.Close(); err != nil || !keep {
		return err
	}
	return f.store.db.Ingest(context.Background(), []string{f.path})
}
