package transcript

import (
	"cmp"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
)

// generation is how many keys a recent is sure to remember, unless it has a limit of its own.
const generation = 1 << 18

// recent is a map that forgets its oldest keys, so that any amount of input fits in memory.
type recent[V any] struct {
	young, old map[uint64]V
	limit      int
}

func (r *recent[V]) get(key uint64) (V, bool) {
	if v, ok := r.young[key]; ok {
		return v, true
	}
	v, ok := r.old[key]
	return v, ok
}

func (r *recent[V]) put(key uint64, v V) {
	if r.young == nil || len(r.young) >= cmp.Or(r.limit, generation) {
		r.old = r.young
		r.young = map[uint64]V{}
	}
	r.young[key] = v
}

// hasForgotten is false while every key is sure to be there.
func (r *recent[V]) hasForgotten() bool { return len(r.old) > 0 }

func (r *recent[V]) delete(key uint64) {
	delete(r.young, key)
	delete(r.old, key)
}

// keySet is a recent that holds only keys.
type keySet struct{ recent[struct{}] }

func (s *keySet) has(key uint64) bool {
	_, ok := s.get(key)
	return ok
}

// add reports whether the key is new.
func (s *keySet) add(key uint64) bool {
	known := s.has(key)
	s.put(key, struct{}{})
	return !known
}

// memory is what outlasts a file.
type memory struct {
	// seen holds the events delivered, and the lines that a later file may copy.
	seen keySet
	// notes holds what formats must know of other files, such as who first gave a reply.
	notes  recent[uint64]
	tracks recent[*track]
}

// savedMemory has the older generation first. Hashes are packed, because numbers are slow to parse.
type savedMemory struct {
	Seen   [2][]byte            `json:"seen"`
	Notes  [2][]byte            `json:"notes"`
	Tracks [2]map[uint64]*track `json:"tracks"`
}

func (m memory) MarshalJSON() ([]byte, error) {
	saved := savedMemory{Tracks: [2]map[uint64]*track{m.tracks.old, m.tracks.young}}
	for i, keys := range [2]map[uint64]struct{}{m.seen.old, m.seen.young} {
		for key := range keys {
			saved.Seen[i] = binary.LittleEndian.AppendUint64(saved.Seen[i], key)
		}
	}
	for i, notes := range [2]map[uint64]uint64{m.notes.old, m.notes.young} {
		for key, note := range notes {
			saved.Notes[i] = binary.LittleEndian.AppendUint64(saved.Notes[i], key)
			saved.Notes[i] = binary.LittleEndian.AppendUint64(saved.Notes[i], note)
		}
	}
	return json.Marshal(saved, json.OmitZeroStructFields(true), lenient())
}

func (m *memory) UnmarshalJSON(data []byte) error {
	var saved savedMemory
	if err := json.Unmarshal(data, &saved, lenient()); err != nil {
		return err
	}
	var seen [2]map[uint64]struct{}
	var notes [2]map[uint64]uint64
	for i := range 2 {
		if len(saved.Seen[i])%8 != 0 || len(saved.Notes[i])%16 != 0 {
			return errors.New("the saved hashes are cut off")
		}
		seen[i] = make(map[uint64]struct{}, len(saved.Seen[i])/8)
		for packed := saved.Seen[i]; len(packed) > 0; packed = packed[8:] {
			seen[i][binary.LittleEndian.Uint64(packed)] = struct{}{}
		}
		notes[i] = make(map[uint64]uint64, len(saved.Notes[i])/16)
		for packed := saved.Notes[i]; len(packed) > 0; packed = packed[16:] {
			notes[i][binary.LittleEndian.Uint64(packed)] = binary.LittleEndian.Uint64(packed[8:])
		}
	}
	m.seen.recent = recent[struct{}]{old: seen[0], young: seen[1]}
	m.notes = recent[uint64]{old: notes[0], young: notes[1]}
	m.tracks = recent[*track]{old: saved.Tracks[0], young: saved.Tracks[1]}
	return nil
}

func hash(parts ...string) uint64 { return extend(0, parts...) }

// extend hashes more parts onto an earlier hash.
func extend(earlier uint64, parts ...string) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(earlier)
	for _, part := range parts {
		_, _ = d.WriteString(part) // hashing cannot fail
		_, _ = d.WriteString("\x00")
	}
	return d.Sum64()
}

func hex(key uint64) string { return strconv.FormatUint(key, 16) }
