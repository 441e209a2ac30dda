package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// incident is an alert that has fired and not yet resolved.
type incident struct {
	Alert events.Alert `json:"alert"`
	// Quiet is the clock at which it resolves unless its condition is met again. It is 0 for a
	// budget's, which lasts until its window Ends or the limit is raised.
	Quiet int64     `json:"quiet,omitzero"`
	Ends  time.Time `json:"ends,omitzero"`
}

// fire opens an incident. What sets it apart from the subject's others goes into its id.
func (f *Fold) fire(s *subject, cause string, in *incident, apart ...string) {
	a := &in.Alert
	a.Kind, a.Tenant, a.KeyID, a.Since = events.KindAlert, s.Tenant, s.KeyID, f.now()
	a.Incident = events.DeriveID(append([]string{a.Name, s.Key()}, apart...)...)
	if s.Open == nil {
		s.Open = map[string]*incident{}
	}
	s.Open[cause] = in
	f.announce(*a, events.Firing)
}

func (f *Fold) resolve(s *subject, cause string) {
	f.announce(s.Open[cause].Alert, events.Resolved)
	delete(s.Open, cause)
}

func (f *Fold) announce(a events.Alert, status string) {
	a.ID, a.Status, a.Time = events.DeriveID(a.Incident, status), status, f.now()
	f.out.Control = append(f.out.Control, events.Control{Alert: &a})
}

func (f *Fold) resolveQuiet(s *subject) {
	for _, cause := range slices.Sorted(maps.Keys(s.Open)) {
		if quiet := s.Open[cause].Quiet; quiet > f.clock {
			s.Wake = min(s.Wake, quiet)
		} else if quiet != 0 {
			f.resolve(s, cause)
		}
	}
}
