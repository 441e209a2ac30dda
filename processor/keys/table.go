package keys

import (
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A table is what the keys topic holds. It keeps each value as it came, which takes a third of the
// room of a decoded one. Records may repeat, and but for deletions their order does not matter.
type table struct {
	keys    map[id]string
	budgets map[string]string // by budgetName
	// requests finds a key by its Request.
	requests map[uint64]id

	// Decoding into these again and again allocates little.
	key    Key
	budget Budget
}

func newTable() *table {
	return &table{keys: map[id]string{}, budgets: map[string]string{}, requests: map[uint64]id{}}
}

// add takes in a record. If that ends a key, it returns the key's id.
func (t *table) add(record *stream.Record) (ended id, err error) {
	kind, name, _ := strings.Cut(string(record.Key), "/")
	if kind == budgetKind {
		return 0, t.addBudget(name, string(record.Value))
	}
	named, ok := parseID(name)
	if !ok || kind != madeKind && kind != revokedKind {
		return 0, fmt.Errorf("its key, %.40q, is of no known kind", record.Key)
	}
	value := string(record.Value)
	if value != "" {
		err = t.key.decode(value)
	}
	if value == "" || err != nil { // what cannot be read may be a revocation
		old, _ := t.find(named)
		delete(t.requests, old.Request)
		delete(t.keys, named)
		return named, err
	}
	if t.key.Request != 0 {
		t.requests[t.key.Request] = named
	}
	if kind == revokedKind {
		t.keys[named] = value
		return named, nil
	}
	if _, known := t.keys[named]; !known {
		t.keys[named] = value
	}
	return 0, nil
}

func (t *table) addBudget(name, value string) error {
	if value == "" {
		delete(t.budgets, name)
		return nil
	}
	var latest int64
	if known, found := t.budgets[name]; found {
		_ = t.budget.decode(known) // it has been decoded before
		latest = t.budget.Seq
	}
	err := t.budget.decode(value)
	if err == nil && t.budget.Seq > latest {
		t.budgets[name] = value
	}
	return err
}

func (t *table) find(named id) (key Key, found bool) {
	value, found := t.keys[named]
	if found {
		key = unpack(value)
	}
	return key, found
}

func (t *table) budgetOf(account events.Account) (b Budget) {
	if value, found := t.budgets[budgetName(account)]; found {
		_ = b.decode(value) // it has been decoded before
	}
	return b
}
