// Package versioned writes and reads records that begin with the version of their format.
package versioned

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

var (
	// ErrDamaged marks bytes that no release wrote.
	ErrDamaged = errors.New("damaged record")
	// ErrNewer marks a record written by a later release.
	ErrNewer = errors.New("run the release that wrote it, or a later one")
)

// Check refuses a format that this release cannot read, by name.
func Check(what string, found, known int) error {
	switch {
	case found > known:
		return fmt.Errorf("%s has format version %d and this release reads up to %d: %w", what, found, known, ErrNewer)
	case found < 1:
		return fmt.Errorf("%s has no format version: %w", what, ErrDamaged)
	}
	return nil
}

// Encode returns the JSON of one of the project's own types, whose text has been checked on the way in.
func Encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// Decode relies on the version being the first member, which is read even if a later one fails.
func Decode(what string, data []byte, value any, version *int, known int) error {
	err := json.Unmarshal(data, value)
	if err != nil && *version <= known {
		*version = 0
	}
	return Check(what, *version, known)
}
