package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// applyPause keeps the latest pause or unpause of each circuit.
func (v *View) applyPause(e *Entry) {
	circuits := v.circuits[e.Tenant]
	if circuits == nil {
		circuits = map[events.Circuit]*Entry{}
		v.circuits[e.Tenant] = circuits
	}
	if old := circuits[e.Circuit()]; old == nil || old.Seq < e.Seq {
		circuits[e.Circuit()] = e
	}
}

// pausesOf needs the lock.
func (v *View) pausesOf(tenant string, now time.Time) (pauses []*Entry) {
	for _, e := range v.circuits[tenant] {
		if e.Action == events.Pause && (e.Until.IsZero() || now.Before(e.Until)) {
			pauses = append(pauses, e)
		}
	}
	slices.SortFunc(pauses, func(a, b *Entry) int { return cmp.Compare(a.ID, b.ID) })
	return pauses
}

// Pauses returns every tenant's pauses in force, in no order.
func (v *View) Pauses(now time.Time) (pauses []*Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for tenant := range v.circuits {
		pauses = append(pauses, v.pausesOf(tenant, now)...)
	}
	return pauses
}

// Paused reports whether a call of a tool must be awaited, because a pause may refuse it.
func (f InForce) Paused(tool string) bool {
	return slices.ContainsFunc(f.Pauses, func(e *Entry) bool { return e.Tool == tool })
}
