package replay

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/go-json-experiment/json"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/state"
)

// tableBytes is about how much of a table stays in memory.
const tableBytes = 48 << 20

// table is a map that moves to a temporary store once it outgrows its room. Most replays
// never do, and so need no disk.
type table[T any] struct {
	room  int
	log   hclog.Logger
	cache map[string]*T
	used  int
	dir   string
	db    *pebble.DB
}

func newTable[T any](log hclog.Logger) *table[T] {
	return &table[T]{room: tableBytes, log: log, cache: map[string]*T{}}
}

// edit returns the value at key, new if it had none, to change until the next edit. The
// caller says by about how many bytes it will grow.
func (t *table[T]) edit(key []byte, growth int) (value *T, isNew bool, err error) {
	if t.used > t.room {
		if err := t.spill(); err != nil {
			return nil, false, err
		}
	}
	t.used += growth
	if value = t.cache[string(key)]; value != nil {
		return value, false, nil
	}
	value, size, err := t.load(key)
	if err != nil {
		return nil, false, err
	}
	if isNew = value == nil; isNew {
		value = new(T)
	}
	const overhead = 768
	t.cache[string(key)], t.used = value, t.used+overhead+len(key)+3*size
	return value, isNew, nil
}

// find returns the value at key, or nil, to read.
func (t *table[T]) find(key []byte) (*T, error) {
	if value := t.cache[string(key)]; value != nil {
		return value, nil
	}
	value, _, err := t.load(key)
	return value, err
}

func (t *table[T]) load(key []byte) (*T, int, error) {
	if t.db == nil {
		return nil, 0, nil
	}
	data, release, err := t.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, spillError(err)
	}
	defer release.Close()
	value := new(T)
	return value, len(data), json.Unmarshal(data, value, verbatim())
}

func (t *table[T]) spill() (err error) {
	if t.db == nil {
		if t.dir, err = os.MkdirTemp("", "doomstop-replay-"); err != nil {
			return spillError(err)
		}
		if t.db, err = pebble.Open(t.dir, &pebble.Options{DisableWAL: true, Logger: state.PebbleLog{Log: t.log, Abort: func(err error) { panic(spillError(err)) }}}); err != nil {
			return spillError(err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.cache)) {
		data, err := json.Marshal(t.cache[key], verbatim())
		if err == nil {
			err = t.db.Set([]byte(key), data, pebble.NoSync)
		}
		if err != nil {
			return spillError(err)
		}
	}
	clear(t.cache)
	t.used = 0
	return nil
}

// each visits every value in the order of the keys.
func (t *table[T]) each(fn func(*T) error) error {
	if t.db == nil {
		for _, key := range slices.Sorted(maps.Keys(t.cache)) {
			if err := fn(t.cache[key]); err != nil {
				return err
			}
		}
		return nil
	}
	if err := t.spill(); err != nil {
		return err
	}
	it, err := t.db.NewIter(nil)
	if err != nil {
		return spillError(err)
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		value := new(T)
		if err = json.Unmarshal(it.Value(), value, verbatim()); err == nil {
			err = fn(value)
		}
	}
	return errors.Join(err, it.Close())
}

func (t *table[T]) close() {
	var err error
	if t.db != nil {
		err = t.db.Close()
	}
	if err = errors.Join(err, os.RemoveAll(t.dir)); err != nil {
		t.log.Warn("cannot remove a temporary store", "dir", t.dir, "error", err)
	}
	t.db, t.dir = nil, ""
}

func spillError(err error) error {
	return fmt.Errorf("keep sessions in a temporary folder (TMPDIR chooses where): %w", err)
}
