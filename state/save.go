package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/doomstop/doomstop/state/codec"
)

// Save brings Pebble up to the latest checkpoint, after which nothing may have been Put. Memory is
// then brought under limit bytes.
func (p *Partition) Save(limit int) error {
	if p.held.position == nil {
		return nil
	}
	if unsaved := p.takeUnsaved(); len(unsaved) > 0 || p.held.last != p.savedLast {
		if err := p.store.ingest(p.prefix, p.held, unsaved); err != nil {
			return err
		}
	}
	p.forget(limit)
	return nil
}

// takeUnsaved returns the rows that Pebble lacks, for the caller to save.
func (p *Partition) takeUnsaved() []entry {
	count := 0
	for i := range p.table.rows {
		if p.table.rows[i].unsaved {
			count++
		}
	}
	unsaved := make([]entry, 0, count)
	for i := range p.table.rows {
		if r := &p.table.rows[i]; r.unsaved {
			r.unsaved = false
			unsaved = append(unsaved, p.table.entry(r))
		}
	}
	return unsaved
}

// forget follows a save. It drops from memory the least recently written keys, until the rest fit in
// limit bytes. If all fit, it drops those that have not been written since the save before.
func (p *Partition) forget(limit int) {
	p.Close() // its reader does not see what was saved
	p.saved = true
	p.savedLast = p.held.last
	p.held.liveBytes = max(p.held.liveBytes, int64(p.table.bytes)) // so that less in memory is no reason for a rewrite
	if p.table.size() > limit {
		p.table.drop(p.table.oldest(limit))
	} else {
		p.table.drop(p.savedWrites)
	}
	p.savedWrites = p.table.writes
	if p.rewrite != nil {
		p.rewrite.row = 0
	}
}

// ingest hands Pebble a partition's new values and position as one finished table. That is atomic,
// and spares them the trip through its memory table.
func (s *Store) ingest(prefix []byte, h held, entries []entry) error {
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key(), b.key()) })
	// A file that a crash leaves is replaced by the partition's next.
	path := s.options.FS.PathJoin(s.options.Dir, fmt.Sprintf("saving-%x", prefix))
	file, err := s.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return s.explain(err)
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.tables)
	key := append(bytes.Clone(prefix), heldTag)
	err = w.Set(key, h.walk(codec.Writer(nil)).Written())
	key[len(prefix)] = valueTag
	for i := 0; i < len(entries) && err == nil; i++ {
		key = append(key[:len(prefix)+1], entries[i].key()...)
		if value := entries[i].value(); len(value) > 0 {
			err = w.Set(key, value)
		} else {
			err = w.Delete(key)
		}
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return s.explain(err)
	}
	return s.explain(s.db.Ingest(context.Background(), []string{path}))
}
