// Package prices owns the list of what models cost. A list is data: the admin log records it, so
// that history is always priced as it was.
package prices

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

// List is a price list. It never changes, so goroutines may share one.
type List struct {
	// Digest is equal for equal lists.
	Digest string `json:"-"`
	// Date is the day on which its prices were collected, as in 2026-08-21.
	Date   string           `json:"date"`
	Models map[string]Price `json:"models"`
}

// Default returns the list that this release is built with.
func Default() *List { return Version1() }

// Version1 returns the list that version 1 was built with. Its admin log and exports name none.
func Version1() *List {
	list := &List{Date: "2026-08-21", Models: builtInPrices()}
	list.Digest = events.DeriveID(string(list.Encode()))[:16]
	return list
}

// Encode returns the list as JSON, which Decode reads in this release and in every later one.
func (l *List) Encode() []byte {
	data, err := json.Marshal(l, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// Decode reads and checks a list.
func Decode(data []byte) (*List, error) {
	list := new(List)
	if err := json.Unmarshal(data, list); err != nil {
		return nil, fmt.Errorf("unreadable price list: %w", err)
	}
	list.Digest = events.DeriveID(string(list.Encode()))[:16]
	return list, nil
}
