package store

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// rowsKey repeats what is saved, whenever the rows are saved too. Earlier releases kept no rows.
const rowsKey = "rows"

// makeRows works the rows out from the values, unless Pebble has them.
func (p *Partition) makeRows() error {
	db := p.store.db
	marker := p.appendKey(nil, savedTag, []byte(rowsKey))
	made, err := p.store.get(marker)
	if err != nil || p.RowOf == nil || bytes.Equal(made, p.saved.encode()) {
		return err
	}
	if err := db.DeleteRange(p.bound(rowTag), p.bound(rowTag+1), pebble.NoSync); err != nil {
		return p.store.explain(err)
	}
	readErr := p.eachSaved(nil, func(key, value []byte) bool {
		var row []byte
		row, err = p.rowOf(key, value)
		if len(row) > 0 {
			err = p.store.explain(db.Set(p.appendKey(nil, rowTag, key), row, pebble.NoSync))
		}
		return err == nil
	})
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	return p.store.explain(db.Set(marker, p.saved.encode(), pebble.NoSync))
}

// Rows are some of a partition's rows, as they were when they were taken. Any one goroutine may read
// them while the partition goes on. Close them before the store.
type Rows struct {
	partition *Partition // only for what never changes
	saved     *pebble.Iterator
	unsaved   []change // of two with one key, the earlier is right
}

// Rows takes the rows of the keys that have a prefix. It costs the caller time only for what has
// changed since the last checkpoint.
func (p *Partition) Rows(prefix []byte) (*Rows, error) {
	rows := &Rows{partition: p}
	var room []byte
	add := func(key, row []byte) {
		if !bytes.HasPrefix(key, prefix) {
			return
		}
		if size := len(key) + len(row); size > cap(room) {
			room = make([]byte, 0, max(size, 16<<10))
		}
		data := append(append(room, key...), row...)
		room = data[len(data):]
		rows.unsaved = append(rows.unsaved, change{data: data, keyLen: len(key)})
	}
	if p.cache != nil {
		p.cache.eachRow(add)
	}
	for _, set := range []*changes{&p.changes, &p.writing} {
		for key, value := range set.all() {
			row, err := p.rowOf(key, value)
			if err != nil {
				return nil, err
			}
			add(key, row)
		}
	}
	var err error
	lower := p.appendKey(nil, rowTag, prefix)
	rows.saved, err = p.store.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: afterPrefix(lower)})
	return rows, p.store.explain(err)
}

// afterPrefix returns the first key after all that have a prefix, which has a byte below 0xff.
func afterPrefix(prefix []byte) []byte {
	after := bytes.Clone(prefix)
	for after[len(after)-1] == 0xff {
		after = after[:len(after)-1]
	}
	after[len(after)-1]++
	return after
}

// Each passes on the rows in the order of their keys, from a key on, while fn returns true.
func (r *Rows) Each(from []byte, fn func(key, row []byte) bool) error {
	p := r.partition
	unsaved := slices.DeleteFunc(slices.Clone(r.unsaved), func(c change) bool { return bytes.Compare(c.key(), from) < 0 })
	slices.SortStableFunc(unsaved, func(a, b change) int { return bytes.Compare(a.key(), b.key()) })
	unsaved = slices.CompactFunc(unsaved, func(a, b change) bool { return bytes.Equal(a.key(), b.key()) })

	r.saved.SeekGE(p.appendKey(nil, rowTag, from))
	for more := true; more && (r.saved.Valid() || len(unsaved) > 0); {
		order := 1 // of the next saved key against the next unsaved one
		var key []byte
		if r.saved.Valid() {
			key = r.saved.Key()[len(p.prefix)+1:]
			order = -1
			if len(unsaved) > 0 {
				order = bytes.Compare(key, unsaved[0].key())
			}
		}
		if order < 0 {
			row, err := r.saved.ValueAndErr()
			more = err == nil && fn(key, row)
		} else {
			next := unsaved[0]
			unsaved = unsaved[1:]
			more = len(next.value()) == 0 || fn(next.key(), next.value())
		}
		if more && order <= 0 {
			r.saved.Next()
		}
	}
	return p.store.explain(r.saved.Error())
}

// Close lets go of the rows. Each has returned any error.
func (r *Rows) Close() { r.saved.Close() }
