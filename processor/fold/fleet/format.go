package fleet

import (
	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/state/codec"
)

const (
	// formatVersion covers totals, claims, days of spend and the fold's stored subjects.
	formatVersion = 3
	// balanceVersion is apart, because gateways are upgraded after processors and halt at a version
	// that they do not know. They pass over members that they do not know, so those can be added.
	balanceVersion = 1
)

const (
	minuteMillis = 60 * 1000
	hourMillis   = 60 * minuteMillis
	dayMillis    = 24 * hourMillis
)

// encode is for this package's own types, whose text has been checked on the way in.
func encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// decode relies on the version being the first member, which is read even if a later one fails.
func decode(what string, data []byte, value any, version *int, known int) error {
	err := json.Unmarshal(data, value)
	if err != nil && *version <= known {
		*version = 0
	}
	return codec.CheckVersion(what, *version, known)
}
