package store

import (
	"bytes"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A Snapshot is a partition's keys and values as they were when it was taken, but for those that were
// only in a Cache. It can be read a little at a time while the partition goes on. Close it before the store.
type Snapshot struct {
	partition *Partition // only for what never changes
	saved     *pebble.Iterator
	unsaved   map[string][]byte
	unread    []string // of the unsaved keys
}

// Snapshot costs time and memory only for what has changed since the last checkpoint.
func (p *Partition) Snapshot() (*Snapshot, error) {
	saved, err := p.store.db.NewIter(&pebble.IterOptions{LowerBound: p.bound(valueTag), UpperBound: p.bound(valueTag + 1)})
	if err != nil {
		return nil, p.store.explain(err)
	}
	saved.First()
	s := &Snapshot{partition: p, saved: saved, unsaved: map[string][]byte{}}
	for _, set := range []*changes{&p.writing, &p.changes} { // the later wins
		for key, value := range set.all() {
			s.unsaved[string(key)] = bytes.Clone(value)
		}
	}
	s.unread = slices.Sorted(maps.Keys(s.unsaved))
	return s, nil
}

// Read passes on up to so many of the keys that it has not passed on yet, and reports whether those were the last.
func (s *Snapshot) Read(most int, fn func(key, value []byte) error) (ended bool, err error) {
	for ; most > 0 && err == nil && s.saved.Valid(); most-- {
		err = s.readSaved(fn)
		s.saved.Next()
	}
	if err == nil {
		err = s.partition.store.explain(s.saved.Error())
	}
	for ; most > 0 && err == nil && len(s.unread) > 0; most-- {
		key := s.unread[0]
		s.unread = s.unread[1:]
		if value := s.unsaved[key]; len(value) > 0 {
			err = fn([]byte(key), value)
		}
	}
	return !s.saved.Valid() && len(s.unread) == 0, err
}

func (s *Snapshot) readSaved(fn func(key, value []byte) error) error {
	key := s.saved.Key()[len(s.partition.prefix)+1:]
	if _, superseded := s.unsaved[string(key)]; superseded {
		return nil
	}
	value, err := s.saved.ValueAndErr()
	if err != nil {
		return s.partition.store.explain(err)
	}
	return fn(key, value)
}

// Close lets go of the snapshot. Read has returned any error.
func (s *Snapshot) Close() { s.saved.Close() }
