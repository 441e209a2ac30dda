package transcript

import "github.com/cespare/xxhash/v2"

// generation is how many keys a recent is sure to remember.
const generation = 1 << 18

// recent is a map that forgets its oldest keys, so that any amount of input fits in memory.
type recent[V any] struct{ young, old map[uint64]V }

func (r *recent[V]) get(key uint64) (V, bool) {
	if v, ok := r.young[key]; ok {
		return v, true
	}
	v, ok := r.old[key]
	return v, ok
}

func (r *recent[V]) put(key uint64, v V) {
	if r.young == nil || len(r.young) >= generation {
		r.young, r.old = map[uint64]V{}, r.young
	}
	r.young[key] = v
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
