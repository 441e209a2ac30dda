package session

import "github.com/cespare/xxhash/v2"

// OnlyKey returns the key that all of the session's events have named, or "" if there were several.
func (r *Row) OnlyKey() string {
	keys := &r.state.keys
	for i := range keys.others.Len() {
		if keys.others.At(i) != xxhash.Sum64String(keys.latest) {
			return ""
		}
	}
	return keys.latest
}
