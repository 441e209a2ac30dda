package transcript

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// generation is how many keys a recent is sure to remember.
const generation = 1 << 18

// recent is a map that forgets its oldest keys, so that any amount of input fits in memory.
type recent[V any] struct{ Young, Old map[uint64]V }

func (r *recent[V]) get(key uint64) (V, bool) {
	if v, ok := r.Young[key]; ok {
		return v, true
	}
	v, ok := r.Old[key]
	return v, ok
}

func (r *recent[V]) put(key uint64, v V) {
	if r.Young == nil || len(r.Young) >= generation {
		r.Old = r.Young
		r.Young = map[uint64]V{}
	}
	r.Young[key] = v
}

func (r *recent[V]) delete(key uint64) {
	delete(r.Young, key)
	delete(r.Old, key)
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

func hash(parts ...string) uint64 {
	var d xxhash.Digest
	d.Reset()
	for _, part := range parts {
		_, _ = d.WriteString(part) // hashing cannot fail
		_, _ = d.WriteString("\x00")
	}
	return d.Sum64()
}

// extend hashes more parts onto an earlier hash.
func extend(earlier uint64, parts ...string) uint64 {
	return hash(hex(earlier), hex(hash(parts...)))
}

func hex(key uint64) string { return strconv.FormatUint(key, 16) }
