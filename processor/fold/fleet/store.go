package fleet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/versioned"
	"github.com/doomstop/doomstop/state/codec"
)

// Store is where a fold or a tally keeps what it is not working on. It is a state.Partition.
type Store interface {
	Get(key []byte) (value []byte, err error)
	// Put with an empty value deletes the key.
	Put(key, value []byte)
	Each(prefix []byte, fn func(key, value []byte) error) error
}

// MemoryStore is a Store for a fold whose state need not last.
type MemoryStore map[string][]byte

func (m MemoryStore) Get(key []byte) ([]byte, error) { return m[string(key)], nil }

func (m MemoryStore) Put(key, value []byte) {
	if len(value) == 0 {
		delete(m, string(key))
	} else {
		m[string(key)] = value
	}
}

func (m MemoryStore) Each(prefix []byte, fn func(key, value []byte) error) error {
	for key, value := range m {
		if !bytes.HasPrefix([]byte(key), prefix) {
			continue
		}
		if err := fn([]byte(key), value); err != nil {
			return err
		}
	}
	return nil
}

// decodedRoom is about how many subjects a fold or a tally keeps decoded.
const decodedRoom = 1024

// A subject is stored under its Key, which begins with a letter. The fold has two more kinds of key.
const (
	// timerTag and a subject's key hold its wake. Only these are read at a start, so an idle account
	// costs neither time nor memory.
	timerTag = "!"
	// versionKey holds a byte with the version and, from version 3 on, a storedClock. It is absent from
	// state of version 1, which had no timers.
	versionKey = "#version"
)

type storedClock struct {
	Clock int64 `json:"clock"`
	Jumps jumps `json:"jumps,omitzero"`
}

// Open returns the fold whose state is in a store. See Undated.
func Open(store Store) (*Fold, error) {
	f := newFold(store)
	head, err := store.Get([]byte(versionKey))
	if err != nil {
		return nil, err
	}
	if len(head) == 0 {
		return f, store.Each(nil, f.loadVersion1)
	}
	f.head = bytes.Clone(head)
	version := int(f.head[0])
	if err := codec.CheckVersion("the fleet's state", version, formatVersion); err != nil {
		return nil, err
	}
	err = store.Each([]byte(timerTag), func(key, value []byte) error {
		if len(value) < 8 { // version 2 has a ninth byte
			return codec.ErrDamaged
		}
		f.timers.Set(string(key[len(timerTag):]), int64(binary.BigEndian.Uint64(value)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if version == 2 {
		f.forgetful = true
		f.migrateVersion2()
		return f, f.err
	}
	var stored storedClock
	if json.Unmarshal(f.head[1:], &stored) != nil {
		return nil, fmt.Errorf("the fleet's clock: %w", codec.ErrDamaged)
	}
	f.timeline = timeline{clock: stored.Clock, jumps: stored.Jumps}
	return f, nil
}

// migrateVersion2 adds up the allowances, whose sums had another form. It has every account with a
// timer looked at, since version 2 set none for a gateway's silence and never set its clock back.
func (f *Fold) migrateVersion2() {
	for _, key := range slices.Sorted(f.timers.Keys()) {
		s := f.load(key)
		if s == nil || s.Books == nil {
			continue
		}
		if s.KeyID != "" {
			f.sumAllowances(s)
		}
		f.timers.Set(key, 0)
		f.unsaved[key] = true
		f.makeRoom()
	}
}

func (f *Fold) loadVersion1(_, value []byte) error {
	s, err := decodeSubject(value)
	if err != nil {
		return err
	}
	f.subjects[s.Key()] = s
	f.unsaved[s.Key()] = true
	f.undated = f.undated || s.Books != nil
	if len(s.Open) > 0 || s.Books != nil && s.Books.Latest != nil {
		f.timers.Set(s.Key(), s.Wake)
	}
	return nil
}

func decodeSubject(data []byte) (*subject, error) {
	s := new(subject)
	err := versioned.Decode("the fleet's state", data, s, &s.Version, formatVersion)
	s.Version = formatVersion
	if err == nil && !s.whole() {
		err = fmt.Errorf("the fleet's state: %w", codec.ErrDamaged)
	}
	return s, err
}

// whole reports whether a stored subject has all the parts that its other parts call for.
func (s *subject) whole() bool {
	for _, in := range s.Open {
		if in == nil {
			return false
		}
	}
	if s.Books == nil {
		return s.Kind != Spend && (s.Kind != dayOfSpend || s.Day != nil)
	}
	return s.Kind == Spend && (s.Books.Cause == "" || s.Books.Latest != nil)
}

// Err is the first failure of the store. After one, nothing that the fold gives may be used.
func (f *Fold) Err() error { return f.err }

// load returns a subject, or nil. It may be changed until the next Save.
func (f *Fold) load(key string) *subject {
	if s := f.subjects[key]; s != nil {
		return s
	}
	data, err := f.store.Get([]byte(key))
	if len(data) == 0 {
		f.err = cmp.Or(f.err, err)
		return nil
	}
	s, err := decodeSubject(data)
	if err != nil {
		f.err = cmp.Or(f.err, err)
		return nil
	}
	f.subjects[key] = s
	return s
}

// find is load that makes a subject anew if there is none, or if it has expired. So it does not
// matter when the store gets round to deleting one.
func (f *Fold) find(name Subject) *subject {
	key := name.Key()
	s := f.load(key)
	if s != nil && !s.expired(f.clock) {
		s.forgetFuture(f.clock)
		return s
	}
	s = &subject{Version: formatVersion, Subject: name}
	if name.Kind == Spend {
		s.Books = &books{Balance: escrow.Balance{Version: escrow.BalanceVersion, Account: name.Account}}
	} else {
		s.Heard = f.clock
	}
	f.subjects[key] = s
	return s
}

func (s *subject) expired(clock int64) bool {
	holdsMoney := s.Kind == Spend || s.Lifetime.Spent > 0
	return !holdsMoney && len(s.Open) == 0 && s.Group == (group{}) && clock >= s.Heard+s.Kind.memory()
}

// moneyMemory is for how long a source's totals of money are remembered. Money must not count twice
// even if a total comes again after the longest outage that retention allows. Days of spend are kept as
// long, which covers the window of any budget that is made later.
const moneyMemory = 35 * dayMillis

// memory is how long a subject other than an account is kept after it was last heard of.
func (k Kind) memory() int64 {
	if k == Model || k == dayOfSpend { // days are kept so that a lost spend topic can be filled again
		return moneyMemory
	}
	return 2 * dayMillis // a source's total for a day can be redelivered until that day is over
}

// Expired reports whether the store may delete one of the fold's keys.
func Expired(key, value []byte, clock int64) bool {
	if !isSubject(key) || bytes.HasPrefix(key, []byte(Spend)) {
		return false
	}
	s, err := decodeSubject(value)
	return err == nil && s.expired(clock)
}

// eachSubject passes on a copy of each subject whose key has a prefix and whose tenant is wanted, in no order.
func (f *Fold) eachSubject(prefix string, wanted func(tenant string) bool, fn func(key string, s *subject)) {
	f.Save()
	decided := map[string]bool{}
	err := f.store.Each([]byte(prefix), func(key, value []byte) error {
		_, names, _ := bytes.Cut(key, []byte(separator))
		tenant, _, _ := bytes.Cut(names, []byte(separator))
		if _, found := decided[string(tenant)]; !found {
			decided[string(tenant)] = wanted(string(tenant))
		}
		if !decided[string(tenant)] {
			return nil
		}
		s, err := decodeSubject(value)
		if err == nil {
			fn(string(key), s)
		}
		return err
	})
	f.err = cmp.Or(f.err, err)
}

// deleteAccount removes an account from the store and from the balances topic.
func (f *Fold) deleteAccount(s *subject) {
	key := s.Key()
	f.store.Put([]byte(key), nil)
	f.store.Put([]byte(timerTag+key), nil)
	delete(f.subjects, key)
	delete(f.unsaved, key)
	f.timers.Delete(key)
	delete(f.balances, key)
	f.out.Deleted = append(f.out.Deleted, s.RecordKey())
}

// Save puts what has changed in the store.
func (f *Fold) Save() {
	head := append([]byte{formatVersion}, versioned.Encode(storedClock{Clock: f.clock, Jumps: f.jumps})...)
	if !bytes.Equal(head, f.head) {
		f.store.Put([]byte(versionKey), head)
		f.head = head
	}
	for _, key := range slices.Sorted(maps.Keys(f.unsaved)) {
		s := f.subjects[key]
		f.store.Put([]byte(key), versioned.Encode(s))
		if wake, timed := f.timers.Get(key); timed {
			f.store.Put([]byte(timerTag+key), binary.BigEndian.AppendUint64(nil, uint64(wake)))
		} else if f.untimed[key] {
			f.store.Put([]byte(timerTag+key), nil)
		}
	}
	clear(f.unsaved)
	clear(f.untimed)
}

// makeRoom saves and lets go of the decoded subjects, if there are many. None may be in use.
func (f *Fold) makeRoom() {
	if len(f.subjects) < decodedRoom {
		return
	}
	f.Save()
	f.subjects = map[string]*subject{}
}

func (f *Fold) clearTimer(key string) {
	if f.timers.Delete(key) {
		f.untimed[key] = true
	}
}
