package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

const (
	journalFormat  = "doomstop-gateway-journal"
	journalVersion = 3
)

// header is the first line of a journal.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Gateway is its writer's name. Version 1 had none, and no allowances.
	Gateway      string         `json:"gateway,omitzero"`
	Predecessors []*predecessor `json:"predecessors,omitempty"`
}

// A predecessor is a dead gateway whose allowances have not been ended yet.
type predecessor struct {
	Gateway string `json:"gateway"`
	// Unaccounted sums the Unaccounted of the requests that it lost, by tenant and payerName.
	Unaccounted map[string]map[string]events.Money `json:"doubts,omitempty"`
	// Overdrawn lists the keys on which some of that lies beyond any allowance, until the fold holds it.
	Overdrawn []events.Account `json:"overdrawn,omitempty"`
}

func (p *predecessor) unaccountedOn(key events.Account) events.Money {
	return p.Unaccounted[key.Tenant][payerName(key)]
}

// payerName tells a pool from the others of its tenant.
func payerName(payer events.Account) string {
	if payer.Model == "" {
		return payer.KeyID
	}
	return payer.KeyID + "\x00" + payer.Model
}

// entry is any other line. It is about a charge or, from version 3 on, a key. The last entry about
// each is the one that counts.
type entry struct {
	ID string `json:"id,omitzero"`
	// Account is a pool's id. For a charge, only its Model is set.
	events.Account
	// Usage is the event to send if the gateway dies now. It is nil once nothing is owed.
	Usage *events.Event `json:"usage,omitzero"`
	// Unaccounted is how much more than Usage a request in flight may cost. For a key, it is how much more
	// than their charges its ended requests may have cost, as far as the fold has not acknowledged that.
	Unaccounted events.Money `json:"doubt_usd,omitzero"`
	// Overdrawn is set for a key that has an overdraft.
	Overdrawn bool `json:"overdrawn,omitzero"`
	// Sent is when the event was first offered to Kafka. From then on it may be there.
	Sent time.Time `json:"sent,omitzero"`
	// Absorbs names a charge that Usage now includes. One line says both, so no crash comes between.
	Absorbs string `json:"absorbs,omitzero"`
}

// debts is what a journal holds.
type debts struct {
	owed         map[string]entry
	keys         map[events.Account]entry
	predecessors []*predecessor
}

func newDebts() debts {
	return debts{owed: map[string]entry{}, keys: map[events.Account]entry{}}
}

func (d *debts) apply(e entry) {
	if e.ID == "" {
		d.keys[e.Account] = e
		if e.Unaccounted == 0 && !e.Overdrawn {
			delete(d.keys, e.Account)
		}
		return
	}
	delete(d.owed, e.Absorbs)
	e.Absorbs = ""
	if e.Usage == nil {
		delete(d.owed, e.ID)
	} else {
		d.owed[e.ID] = e
	}
}

// entries returns what is owed, by id.
func (d *debts) entries() []entry {
	var entries []entry
	for _, id := range slices.Sorted(maps.Keys(d.owed)) {
		entries = append(entries, d.owed[id])
	}
	return entries
}

// encode returns a whole journal.
func (d *debts) encode(gateway string) ([]byte, error) {
	lines := []any{header{Format: journalFormat, Version: journalVersion, Gateway: gateway, Predecessors: d.predecessors}}
	for _, e := range d.entries() {
		lines = append(lines, e)
	}
	for _, key := range slices.SortedFunc(maps.Keys(d.keys), events.Account.Compare) {
		lines = append(lines, d.keys[key])
	}
	var data []byte
	for _, line := range lines {
		text, err := json.Marshal(line)
		if err != nil {
			return nil, err
		}
		data = append(append(data, text...), '\n')
	}
	return data, nil
}

// parseJournal returns what a dead gateway leaves to its successor. A crash can cut the last line
// short, and nothing was done on the strength of that line.
func parseJournal(data []byte) (debts, error) {
	lines := bytes.Split(data, []byte("\n"))
	var head header
	err := json.Unmarshal(lines[0], &head)
	damaged := err != nil && head.Version <= journalVersion // a later release's may have any members
	if head.Format != journalFormat || damaged || slices.Contains(head.Predecessors, nil) {
		return debts{}, errors.New("1: not a gateway's journal")
	}
	if err := codec.CheckVersion("1: the journal", head.Version, journalVersion); err != nil {
		return debts{}, err
	}
	left := newDebts()
	left.predecessors = head.Predecessors
	for i := 1; i < len(lines); i++ {
		var e entry
		whole := json.Unmarshal(lines[i], &e) == nil && (e.ID != "" || e.KeyID != "")
		last := i == len(lines)-1
		if whole {
			left.apply(e)
		} else if !last && len(bytes.TrimSpace(lines[i])) > 0 {
			return debts{}, fmt.Errorf("%d: the line is damaged", i+1)
		}
	}
	if head.Version == 1 {
		left.markWorstCases()
	} else {
		left.predecessors = append(left.predecessors, left.takeUnaccounted(head.Gateway))
	}
	return left, nil
}

// markWorstCases marks the requests that a version 1 gateway lost. It wrote down only their worst case.
func (d *debts) markWorstCases() {
	for _, e := range d.owed {
		if !e.Sent.IsZero() {
			continue
		}
		e.Usage.Estimated = true
		if e.Usage.Cost != nil {
			e.Usage.Cost = new(min(*e.Usage.Cost, events.MaxAmount))
		}
	}
}

// takeUnaccounted moves the unaccounted amounts out of the entries, so that a later successor does not add them again.
func (d *debts) takeUnaccounted(gateway string) *predecessor {
	dead := &predecessor{Gateway: gateway, Unaccounted: map[string]map[string]events.Money{}}
	add := func(key events.Account, unaccounted events.Money) {
		if dead.Unaccounted[key.Tenant] == nil {
			dead.Unaccounted[key.Tenant] = map[string]events.Money{}
		}
		dead.Unaccounted[key.Tenant][payerName(key)] = events.Sum(dead.unaccountedOn(key), unaccounted)
	}
	for id, e := range d.owed {
		if e.Unaccounted > 0 {
			payer := e.Usage.Account()
			payer.Model = e.Model
			add(payer, e.Unaccounted)
			e.Unaccounted = 0
			d.owed[id] = e
		}
	}
	for key, e := range d.keys {
		add(key, e.Unaccounted)
		if e.Overdrawn && dead.unaccountedOn(key) > 0 {
			dead.Overdrawn = append(dead.Overdrawn, key)
		}
	}
	clear(d.keys)
	return dead
}
