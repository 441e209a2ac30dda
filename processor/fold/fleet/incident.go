package fleet

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
)

// muchWorse is how many times its size an incident must grow before it is announced again.
const muchWorse = 3

// A reading is an alert as it would be worded now.
type reading struct {
	alert events.Alert
	// size says how bad it is, in sessions, errors or nano-dollars. With 0 it never counts as worse.
	size int64
}

// incident is an alert that has fired and not yet resolved.
type incident struct {
	// Alert has the latest figures.
	Alert events.Alert `json:"alert"`
	// Told is the size at which it was last announced.
	Told  int64 `json:"told,omitzero"`
	Voice voice `json:"voice,omitzero"`
	// Quiet is the clock at which it resolves unless its condition is met again. It is 0 for a
	// budget's, which lasts until its window Ends or the limit is raised.
	Quiet int64     `json:"quiet,omitzero"`
	Ends  time.Time `json:"ends,omitzero"`
}

// fire opens an incident. What sets it apart from the subject's others goes into its id.
func (f *Fold) fire(s *subject, cause string, first reading, apart ...string) *incident {
	in := &incident{Alert: first.alert, Told: first.size}
	a := &in.Alert
	a.Kind = events.KindAlert
	a.Tenant = s.Tenant
	a.KeyID = s.KeyID
	a.Since = f.now()
	a.Incident = events.DeriveID(append([]string{a.Name, s.Key()}, apart...)...)
	if s.Open == nil {
		s.Open = map[string]*incident{}
	}
	s.Open[cause] = in
	if s.Kind != alertGroup {
		f.join(in)
	}
	f.announce(in, events.Firing)
	return in
}

// update gives an incident its latest figures, and announces it again if it is much worse.
func (f *Fold) update(in *incident, latest reading) {
	a := &in.Alert
	sameSessions := len(latest.alert.Sessions) == 0 || slices.Equal(a.Sessions, latest.alert.Sessions)
	if a.Summary == latest.alert.Summary && maps.Equal(a.Figures, latest.alert.Figures) && sameSessions {
		return
	}
	a.Summary = latest.alert.Summary
	a.Figures = latest.alert.Figures
	if len(latest.alert.Sessions) > 0 {
		a.Sessions = latest.alert.Sessions
	}
	if in.Voice == muted {
		f.refreshExample(a)
		return
	}
	if in.Told == 0 {
		in.Told = latest.size
	}
	if in.Told == 0 || latest.size/muchWorse < in.Told {
		f.report(in, events.Firing)
		return
	}
	in.Told = latest.size
	a.Update++
	f.announce(in, events.Firing)
}

func (f *Fold) resolve(s *subject, cause string) {
	in := s.Open[cause]
	delete(s.Open, cause)
	f.announce(in, events.Resolved)
	f.leave(in)
}

// announce tells the receivers.
func (f *Fold) announce(in *incident, status string) {
	if in.Voice != muted {
		f.out.Control = append(f.out.Control, events.Control{Alert: f.report(in, status)})
	}
}

// report makes a record of an incident as it is now, for those who look it up.
func (f *Fold) report(in *incident, status string) *events.Alert {
	a := in.record(status, f.now())
	f.figures[a.Incident] = a
	return a
}

func (in *incident) record(status string, now time.Time) *events.Alert {
	a := in.Alert
	a.Status = status
	a.Time = now
	if status == events.Resolved {
		a.Update = 0
	}
	cause := []string{a.Incident, status}
	if a.Update > 0 {
		cause = append(cause, strconv.Itoa(a.Update))
	}
	a.ID = events.DeriveID(cause...)
	return &a
}

func (f *Fold) resolveQuiet(s *subject) {
	for _, cause := range slices.Sorted(maps.Keys(s.Open)) {
		quiet := s.Open[cause].Quiet
		if quiet > f.clock {
			s.Wake = min(s.Wake, quiet)
		} else if quiet != 0 {
			f.end(s, cause, "", f.quietFigures(s, cause))
		}
	}
}
