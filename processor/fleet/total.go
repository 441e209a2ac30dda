package fleet

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// formatVersion covers totals, balances and the fold's stored subjects.
const formatVersion = 1

const dayMillis = 24 * 60 * 60 * 1000

// Kind says what a total counts.
type Kind string

const (
	Spend    Kind = "spend"    // of a tenant's key
	Stops    Kind = "stops"    // of a tenant's sessions
	Tool     Kind = "tool"     // results and loops, over all tenants
	Provider Kind = "provider" // limit errors on a key, by limit_source
	Unpriced Kind = "unpriced" // a tenant's uses of a model that has no price
)

// Subject is what a total is about.
type Subject struct {
	Kind   Kind   `json:"kind"`
	Tenant string `json:"tenant,omitzero"`
	KeyID  string `json:"key_id,omitzero"`
	Name   string `json:"name,omitzero"`
}

// Key is unique to the subject. Its separator is not valid UTF-8, so no name holds it.
func (s Subject) Key() string {
	return strings.Join([]string{string(s.Kind), s.Tenant, s.KeyID, s.Name}, "\xff")
}

// Home returns the subject's partition. A tenant's keys share one, where they add up.
func (s Subject) Home(partitions int) int {
	if s.Kind == Tool {
		return stream.Home(s.Name, partitions)
	}
	return stream.Home(s.Tenant, partitions)
}

// Counts are the figures of a total. Each kind uses some.
type Counts struct {
	Count   int64 `json:"count,omitzero"`   // stops, errors, uses, or a tool's failed calls
	Nano    int64 `json:"nano,omitzero"`    // nano-dollars
	BYOK    int64 `json:"byok,omitzero"`    // the part of Nano that was spent with the tenant's own provider key
	OK      int64 `json:"ok,omitzero"`      // a tool's successful calls
	Failing int64 `json:"failing,omitzero"` // sessions, each once per alert window
	Looping int64 `json:"looping,omitzero"`
}

func (c Counts) with(o Counts, op func(a, b int64) int64) Counts {
	return Counts{op(c.Count, o.Count), op(c.Nano, o.Nano), op(c.BYOK, o.BYOK), op(c.OK, o.OK), op(c.Failing, o.Failing), op(c.Looping, o.Looping)}
}

// Total is what one partition of the events topic has counted of a subject so far in one UTC day
// of its clock. Totals never fall, so the fleet fold can tell a redelivery from news.
type Total struct {
	Version int `json:"version"`
	Subject
	Source int    `json:"source"`
	Counts Counts `json:"counts"`
	// Clock and Next are the source's, just after the last event that added to the counts.
	Clock int64 `json:"clock"`
	Next  int64 `json:"next"`
}

func (t *Total) day() int64 { return t.Clock / dayMillis }

// Encode returns the total as JSON.
func (t *Total) Encode() []byte { return encode(t) }

// DecodeTotal reads a record of the totals topic.
func DecodeTotal(data []byte) (*Total, error) {
	var t Total
	if err := decode("a total", data, &t, &t.Version); err != nil {
		return nil, err
	}
	if t.Counts.with(Counts{}, func(a, b int64) int64 { return min(a, b) }) != (Counts{}) || t.Source < 0 || t.Clock < 0 {
		return nil, errors.New("a total has a negative figure")
	}
	return &t, nil
}

// encode is for this package's own types, whose text has been checked on the way in.
func encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// decode relies on the version being the first member, which is read even if a later one fails.
func decode(what string, data []byte, value any, version *int) error {
	if err := json.Unmarshal(data, value); err != nil && *version <= formatVersion {
		*version = 0
	}
	return codec.CheckVersion(what, *version, formatVersion)
}
