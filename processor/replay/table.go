package replay

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/go-json-experiment/json"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/state/store"
)

// About how much of a table stays in memory as it is, and how much more of the sessions, packed.
const (
	tableBytes  = 32 << 20
	packedBytes = 160 << 20
)

// table is a map whose values are packed once they outgrow their room, and moved to a temporary
// store once they outgrow that too. Most replays never do, and so need no disk.
type table[T any] struct {
	room, packedRoom int
	log              hclog.Logger

	cache            map[string]*T
	packed           map[string][]byte
	used, packedUsed int
	scratch          []byte
	dir              string
	db               *pebble.DB
}

// walker is a value that has a quicker form than JSON.
type walker interface{ walk(*codec.Codec) }

func newTable[T any](log hclog.Logger) *table[T] {
	return &table[T]{room: tableBytes, log: log, cache: map[string]*T{}, packed: map[string][]byte{}}
}

// edit returns the value at key, new if it had none, to change until the next edit. The
// caller says by about how many bytes it will grow.
func (t *table[T]) edit(key []byte, growth int) (value *T, isNew bool, err error) {
	value = t.cache[string(key)]
	if value != nil && t.used <= t.room {
		t.used += growth
		return value, false, nil
	}
	size := 0
	if value == nil {
		value, size, err = t.load(key)
		if err != nil {
			return nil, false, err
		}
	}
	isNew = value == nil
	if isNew {
		value = new(T)
	}
	return value, isNew, t.put(key, value, growth+3*size)
}

// put sets a value of about size bytes.
func (t *table[T]) put(key []byte, value *T, size int) (err error) {
	const overhead = 768
	if t.used > t.room {
		err = t.pack(t.packedRoom)
	}
	t.cache[string(key)] = value
	t.used += overhead + len(key) + size
	return err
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
	data := t.packed[string(key)]
	if data == nil && t.db != nil {
		stored, release, err := t.db.Get(key)
		if err == nil {
			defer release.Close()
			data = stored
		} else if !errors.Is(err, pebble.ErrNotFound) {
			return nil, 0, spillError(err)
		}
	}
	if data == nil {
		return nil, 0, nil
	}
	value, err := unpack[T](data)
	return value, len(data), err
}

func unpack[T any](data []byte) (*T, error) {
	value := new(T)
	if w, ok := any(value).(walker); ok {
		c := codec.Reader(data)
		w.walk(c)
		return value, c.End()
	}
	return value, json.Unmarshal(data, value, verbatim())
}

// pack empties the cache, and spills if more than room bytes are then packed.
func (t *table[T]) pack(room int) (err error) {
	const overhead = 128
	for key, value := range t.cache {
		if w, ok := any(value).(walker); ok {
			c := codec.Writer(t.scratch[:0])
			w.walk(c)
			t.scratch = c.Written()
		} else if t.scratch, err = json.Marshal(value, verbatim()); err != nil {
			return err
		}
		old, had := t.packed[key]
		if !had {
			t.packedUsed += overhead + len(key)
		}
		t.packedUsed += len(t.scratch) - len(old)
		if len(t.scratch) <= cap(old) {
			t.packed[key] = append(old[:0], t.scratch...)
		} else {
			t.packed[key] = bytes.Clone(t.scratch)
		}
	}
	clear(t.cache)
	t.used = 0
	if t.packedUsed > room {
		return t.spill()
	}
	return nil
}

func (t *table[T]) spill() (err error) {
	if t.db == nil {
		if t.dir, err = os.MkdirTemp("", "doomstop-replay-"); err != nil {
			return spillError(err)
		}
		logger := store.PebbleLog{Log: t.log, Abort: func(err error) { panic(spillError(err)) }}
		if t.db, err = pebble.Open(t.dir, &pebble.Options{DisableWAL: true, CacheSize: 24 << 20, Logger: logger}); err != nil {
			return spillError(err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.packed)) {
		if err := t.db.Set([]byte(key), t.packed[key], pebble.NoSync); err != nil {
			return spillError(err)
		}
	}
	clear(t.packed)
	t.packedUsed = 0
	return nil
}

// each visits every value in the order of the keys.
func (t *table[T]) each(fn func(*T) error) error {
	if t.db == nil {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(t.cache)), maps.Keys(t.packed))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			value, err := t.find([]byte(key))
			if err == nil {
				err = fn(value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := t.pack(0); err != nil {
		return err
	}
	it, err := t.db.NewIter(nil)
	if err != nil {
		return spillError(err)
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		var value *T
		if value, err = unpack[T](it.Value()); err == nil {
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
	t.db = nil
	t.dir = ""
}

func spillError(err error) error {
	return fmt.Errorf("keep sessions in a temporary folder (TMPDIR chooses where): %w", err)
}
